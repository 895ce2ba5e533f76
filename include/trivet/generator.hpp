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
  /// Guesses that the text goes on as it did earlier, and checks some such tokens in one run, while
  /// that saves time. It never changes the tokens.
  bool speculate = true;
};

struct GeneratorOptions {
  /// The most that the keys and values of all texts may take together. Without it, that is 4 GiB,
  /// or what one whole context needs if that is more.
  std::optional<int64_t> cache_bytes;
};

/// What a generator has done since it was made.
struct GeneratorTotals {
  int64_t runs = 0;         ///< Of the model.
  int64_t tokens = 0;       ///< That those took, of prompts and drafts too.
  int64_t drafted = 0;      ///< The guesses among those.
  int64_t accepted = 0;     ///< The guesses that came true.
  int64_t cache_bytes = 0;  ///< The most that keys and values have taken at one time.
};

enum class Finish : uint8_t {
  NotYet,
  Stop,    ///< The last token is one that ends a text.
  Length,  ///< At `max_new_tokens`, or where the context or `cache_bytes` ends.
};

/// One text that is being generated. It serves one thread at a time. Destroying it ends the text.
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
  friend class Generator;

  std::unique_ptr<Core> core_;
};

/// A decoder, with the keys and values of its last texts. A prompt that starts as one of those did
/// is computed only from where they differ. Threads may use it at once, and their texts then share
/// each run of the model. On a CPU, neither changes a bit of any text's scores.
class Generator {
 public:
  struct Core;

  /// Throws ModelError unless the model was compiled from a decoder's checkpoint.
  explicit Generator(const Model& model, const GeneratorOptions& options = {});

  int64_t vocabulary() const;
  /// The most tokens that a text can have, with its prompt.
  int64_t context() const;
  /// What the checkpoint asks for.
  const Sampling& defaults() const;
  GeneratorTotals totals() const;

  /// Checks the arguments, and computes nothing yet.
  Generation start(std::span<const int64_t> prompt, const Sampling& sampling) const;
  /// A text that has run to its end.
  Generation generate(std::span<const int64_t> prompt, const Sampling& sampling,
                      const RunOptions& options = {}) const;
  /// What `generate` gives for each prompt. They are computed together.
  std::vector<Generation> generate_batch(std::span<const std::vector<int64_t>> prompts,
                                         const Sampling& sampling,
                                         const RunOptions& options = {}) const;
  /// Computes these texts together until some have more `ids`, unless all have ended. They must
  /// come from this generator's `start`.
  void advance(std::span<Generation* const> texts, const RunOptions& options = {}) const;
  /// The scores of the token after each of `ids`, as float32[ids, vocabulary].
  Tensor logits(std::span<const int64_t> ids, const RunOptions& options = {}) const;

 private:
  std::shared_ptr<Core> core_;
};

}  // namespace trivet
