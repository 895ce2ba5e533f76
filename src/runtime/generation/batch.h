// One run of a decoder after another, each over some tokens of some texts.
#pragma once

#include <map>

#include "runtime/generation/decoder.h"
#include "runtime/generation/text.h"

namespace trivet::runtime {

/// It has the memory of the keys and values. A run with the sizes of the last allocates nothing.
class Batch {
 public:
  Batch(const Decoder& decoder, size_t page_limit);

  void clear();
  /// Takes so many of a text's pending tokens, and then a draft. Its cache has the pages for them.
  /// Gives the number of rows of scores that they will have.
  size_t add(const Text& text, size_t count, const Draft& draft);
  size_t tokens() const { return lists_[generation::Ids].size(); }

  /// It reads no text, and writes only past the ends of their caches, also if it fails.
  void run(const RunOptions& options);
  /// The rows of one text after another.
  std::span<float> scores();

 private:
  State& state_for_run();
  void fill_inputs();

  const Decoder& decoder_;
  size_t page_limit_;
  std::array<std::vector<int64_t>, generation::inputs.size()> lists_;
  std::vector<Tensor> inputs_;
  Tensor scores_;
  /// The pool is the only one, unless the decoder is not paged. Then each cache has its own, under
  /// the number of its first page.
  std::map<int64_t, State> states_;
  size_t settled_ = 0;  ///< How many pages were full when the state last settled.
};

}  // namespace trivet::runtime
