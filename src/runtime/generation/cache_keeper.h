// Finds pages for texts within the bound on memory, and keeps the caches of ended ones for reuse.
#pragma once

#include "runtime/generation/decoder.h"
#include "runtime/generation/text.h"

namespace trivet::runtime {

/// In one run. More would take more memory, and be no faster.
inline constexpr size_t most_texts = 64;

class CacheKeeper {
 public:
  /// The `queue` has all texts that may have pages, the oldest first.
  CacheKeeper(const Decoder& decoder, size_t page_limit, const std::vector<Text*>& queue)
      : decoder_(decoder), queue_(queue), pool_(page_limit) {}

  const PagePool& pool() const { return pool_; }

  /// Gives the text at this place in the queue the pages for all its tokens, unless it must wait.
  /// The oldest that is due never must, so there is no deadlock.
  bool provide(size_t place);
  /// How many of its tokens a text that has no pages yet would take over from an ended one.
  size_t inheritance(const Text& text) const;
  /// Drops what the text's cache has of tokens that are to be computed anew.
  void revise(Text& text);
  /// Keeps the cache of a text that has left the queue. It allocates nothing.
  void retire(Text& text);
  /// For when the keys and values themselves are gone.
  void forget_all();

 private:
  size_t known(const Cache& cache, const Text& text) const;
  /// The idle cache that the text goes on from, or the end of them.
  std::vector<Cache>::const_iterator forerunner(const Text& text) const;
  void inherit(Text& text);
  bool has_enough_caches() const;
  bool make_room(size_t place, size_t pages);
  /// Whether a text must give up its pages to the one at `place`.
  bool yields(size_t other, size_t place) const;
  /// Who gives up a page first. Null if nobody is left.
  Cache* victim(size_t place);

  const Decoder& decoder_;
  const std::vector<Text*>& queue_;
  PagePool pool_;
  std::vector<Cache> idle_;  ///< The oldest is first.
  /// Twice as many as there have been texts at one time, within limits. With so many, a new text
  /// takes the oldest idle one, so that unrelated prompts do not fill all the memory.
  size_t enough_caches_ = 0;
};

}  // namespace trivet::runtime
