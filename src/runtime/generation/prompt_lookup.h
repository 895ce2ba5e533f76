// Guesses that a text goes on as it did where its last few tokens came before.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace trivet::runtime {

/// With the token before them, so many fill the tallest tile of a GEMM of few rows.
inline constexpr size_t longest_draft = 7;

struct Draft {
  size_t length = 0;
  std::array<int64_t, longest_draft> ids{};
  /// For each, the chance that it comes true, and so do all before it.
  std::array<double, longest_draft> chances{};
};

class PromptLookup {
 public:
  /// Up to so many tokens, `draft` then allocates nothing.
  void reserve(size_t length);

  /// Of at most `most` tokens. The text must begin with that of the last call. The tokens since
  /// then tell how good the guesses are, whether or not those were run.
  Draft draft(std::span<const int64_t> text, size_t most);

 private:
  /// How often a match of some length has gone on, with more weight on recent times.
  struct Record {
    double hits = 0;
    double tries = 0;
  };

  /// Both take the text up to its newest token.
  void follow(std::span<const int64_t> text);
  void search(std::span<const int64_t> text);
  double chance_after(size_t matched) const;

  /// Hash chains of the pairs of tokens, as in deflate. Each link is the position after a pair, or
  /// 0.
  std::vector<size_t> latest_;
  std::vector<size_t> earlier_;  ///< For each position that is linked so far.

  size_t source_ = 0;   ///< Where the match goes on.
  size_t matched_ = 0;  ///< Its length, or 0 for none.
  std::array<Record, 7> records_;
};

}  // namespace trivet::runtime
