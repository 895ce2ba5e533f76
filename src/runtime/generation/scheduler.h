// Continuous batching: which tokens of which texts each run takes. Texts join and leave between
// runs, and the oldest are served first.
#pragma once

#include "runtime/generation/batch.h"
#include "runtime/generation/cache_keeper.h"
#include "runtime/generation/draft_budget.h"

namespace trivet::runtime {

/// It serves one thread at a time. Texts may come and go between `plan` and `commit`.
class Scheduler {
 public:
  Scheduler(const Decoder& decoder, size_t page_limit)
      : decoder_(decoder), caches_(decoder, page_limit, queue_) {}

  std::span<Text* const> queue() const { return queue_; }
  GeneratorTotals totals() const;

  void add(Text& text);
  /// It allocates nothing. A text that ends is removed without a call.
  void remove(Text& text);

  /// Fills the batch. Some text must be due.
  void plan(Batch& batch);
  /// Gives the texts what the batch has made in so many `seconds`. A run that failed needs no call.
  void commit(Batch& batch, double seconds);
  /// For when the batch is gone, and the keys and values with it.
  void forget_caches();

 private:
  /// What a run takes of one text.
  struct Part {
    Text* text;    ///< Null if it has been removed since.
    size_t count;  ///< Of its pending tokens.
    size_t first_row = 0;
    size_t rows = 0;
    size_t accepted = 0;
  };

  void choose_parts();
  bool has_pages(size_t place, bool& others_wait);
  void choose_drafts();

  const Decoder& decoder_;
  std::vector<Text*> queue_;
  CacheKeeper caches_;
  DraftBudget budget_;
  GeneratorTotals totals_;

  // Of the run under way.
  std::vector<Part> parts_;
  std::vector<Draft> drafts_;  ///< One for each part.
  bool may_draft_ = false;
};

}  // namespace trivet::runtime
