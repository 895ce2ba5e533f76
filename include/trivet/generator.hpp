// Generating text from a decoder's artifact, as token ids. This too is in libtrivet_runtime.
#pragma once

#include <optional>

#include "trivet/model.hpp"

namespace trivet {

/// How each token is picked. The steps are those of `transformers`, in this order.
struct Sampling {
  std::optional<int64_t> max_new_tokens;  ///< Without it, the context is the only limit.
  double temperature = 0;                 ///< 0 takes the likeliest token.
  int64_t top_k = 0;                      ///< Keeps so many of the likeliest. 0 keeps all.
  double top_p = 1;                       ///< Keeps the likeliest whose chances add up to this.
  double min_p = 0;  ///< Keeps those with at least this share of the likeliest one's chance.
  /// Before all else, it lowers the scores of the tokens that are in the text already.
  double repetition_penalty = 1;
  std::optional<uint64_t> seed;  ///< Without one, each text draws fresh numbers.
  bool ignore_eos = false;       ///< Goes on past the tokens that end a text.
};

enum class Finish : uint8_t {
  NotYet,
  Stop,    ///< The last token is one that ends a text.
  Length,  ///< At `max_new_tokens`, or at the end of the context.
};

/// One text that is being generated. It serves one thread at a time.
class Generation {
 public:
  struct Core;
  explicit Generation(std::unique_ptr<Core> core);
  Generation(Generation&& other) noexcept;
  Generation& operator=(Generation&& other) noexcept;
  ~Generation();

  /// The next token, unless the text has ended. After an exception, it may be called again.
  std::optional<int64_t> next(const RunOptions& options = {});
  Finish finish() const;
  /// The new tokens so far.
  std::span<const int64_t> ids() const;

 private:
  std::unique_ptr<Core> core_;
};

/// A decoder, with the keys and values of its last texts. A prompt that starts as one of those did
/// is computed only from where they differ, and gives the same bits. Threads may use it at once.
class Generator {
 public:
  struct Core;

  /// Throws ModelError unless the model was compiled from a decoder's checkpoint.
  explicit Generator(const Model& model);

  int64_t vocabulary() const;
  /// The most tokens that a text can have, with its prompt.
  int64_t context() const;
  /// What the checkpoint asks for.
  const Sampling& defaults() const;

  /// Checks the arguments, and computes nothing yet.
  Generation start(std::span<const int64_t> prompt, const Sampling& sampling) const;
  /// A text that has run to its end.
  Generation generate(std::span<const int64_t> prompt, const Sampling& sampling,
                      const RunOptions& options = {}) const;
  /// The scores of the token after each of `ids`, as float32[ids, vocabulary].
  Tensor logits(std::span<const int64_t> ids, const RunOptions& options = {}) const;

 private:
  std::shared_ptr<Core> core_;
};

}  // namespace trivet
