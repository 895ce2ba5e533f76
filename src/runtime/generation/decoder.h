// Running a decoder's `generate` entry point over the keys and values of one text.
#pragma once

#include "runtime/model_core.h"

namespace trivet::runtime {

/// The entry point, and what the artifact says of it.
struct Decoder {
  /// Throws ModelError unless the model keeps the contract of format/generation.h.
  explicit Decoder(std::shared_ptr<const Model::Core> core);

  /// Those under a key of the metadata.
  std::vector<double> numbers(const char* key) const;
  double number(const char* key, double otherwise) const;
  /// 0 if there is none.
  int64_t count(const char* key) const;

  std::shared_ptr<const Model::Core> model;
  DimRegister capacity = 0;
  int64_t vocabulary = 0;
  int64_t context = 0;
  int64_t short_context = 0;
};

/// The keys and values of some tokens.
class TextCache {
 public:
  explicit TextCache(const Decoder& decoder);

  /// How many of the first tokens of `text` it has.
  size_t shared_length(std::span<const int64_t> text) const;

  /// Makes it that of `text`, and writes the scores after its last tokens, as many as fill
  /// `scores`. If that fails, it is still good for some beginning of the text.
  void score(std::span<const int64_t> text, std::span<float> scores, const RunOptions& options);

 private:
  /// Runs the tokens from the end of the cache up to `end`.
  void run(std::span<const int64_t> text, size_t end, std::span<float> scores,
           const RunOptions& options);

  const Decoder& decoder_;
  State state_;
  std::vector<int64_t> ids_;
  bool is_long_ = false;  ///< Whether they are of a text past the decoder's `short_context`.
  int64_t capacity_ = 0;
  size_t settled_ = 0;          ///< How many tokens it had when its state last settled.
  std::vector<Tensor> inputs_;  ///< Kept, so that one step after another allocates nothing.
};

}  // namespace trivet::runtime
