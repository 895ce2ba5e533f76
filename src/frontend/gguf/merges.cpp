// A piece can be cut in two in many ways, but it is only ever joined in one. No join crosses its
// ends until it is whole, so those within it go as they would if it stood alone. To list just that
// merge makes a large tokenizer much quicker to load.
#include "frontend/gguf/merges.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "platform/thread_pool.h"
#include "support/error.h"
#include "support/memory.h"

namespace trivet::gguf {
namespace {

/// Finding a merge takes the square of this.
constexpr size_t max_piece_bytes = 512;
constexpr double never = -HUGE_VAL;

bool is_joined(const Token& token) {
  return token.kind == TokenKind::Normal || token.kind == TokenKind::UserDefined;
}

class Joiner {
 public:
  Joiner(const Vocabulary& vocabulary, const std::vector<double>& scores)
      : vocabulary_(vocabulary), scores_(scores) {}

  /// Empty for a piece that no joins lead to.
  std::string merge_for(std::string_view piece) {
    split(piece);
    while (parts_.size() > 2) {
      const auto best = std::ranges::max_element(parts_, {}, &Part::score);
      if (best->score == never) return {};
      join(best - parts_.begin());
    }
    if (parts_.size() < 2 || !vocabulary_.find(parts_[0].text) || !vocabulary_.find(parts_[1].text))
      return {};
    return fmt::format("{} {}", parts_[0].text, parts_[1].text);
  }

 private:
  struct Part {
    std::string_view text;
    double score = never;  ///< Of joining the next one to it.
  };

  void split(std::string_view piece) {
    const auto starts_character = [](unsigned char byte) { return (byte & 0xc0) != 0x80; };
    parts_.clear();
    for (const auto* start = piece.begin(); start != piece.end();) {
      const auto* end = std::find_if(start + 1, piece.end(), starts_character);
      parts_.push_back({{std::exchange(start, end), end}});
    }
    for (size_t i = 0; i < parts_.size(); ++i) rate(i);
  }

  std::string_view with_next(size_t i) const {
    return {parts_[i].text.begin(), parts_[i + 1].text.end()};
  }

  void rate(size_t i) {
    const auto id = i + 1 < parts_.size() ? vocabulary_.find(with_next(i)) : std::nullopt;
    parts_[i].score = id && is_joined(vocabulary_.tokens()[*id]) ? scores_[*id] : never;
  }

  void join(size_t i) {
    parts_[i].text = with_next(i);
    parts_.erase(parts_.begin() + i + 1);
    if (parts_.size() == 2) return;
    rate(i);
    if (i > 0) rate(i - 1);
  }

  const Vocabulary& vocabulary_;
  const std::vector<double>& scores_;
  std::vector<Part> parts_;
};

}  // namespace

std::vector<std::string> merges_from_scores(const Vocabulary& vocabulary,
                                            const std::vector<double>& scores) {
  const std::vector<Token>& tokens = vocabulary.tokens();
  std::vector<int64_t> pieces;
  for (int64_t id = 0; id < std::ssize(tokens); ++id) {
    const std::string_view text = tokens[id].text;
    // The text that is encoded has marks in place of its spaces.
    if (!is_joined(tokens[id]) || text.find(' ') != std::string_view::npos) continue;
    require(text.size() <= max_piece_bytes, "token {} has {} bytes, where {} is the most", id,
            text.size(), max_piece_bytes);
    pieces.push_back(id);
  }
  // Runs of spaces share one score, and then the leftmost join wins. So a run that has begun grows
  // before another begins, as it does if longer pieces come first.
  std::ranges::sort(pieces, std::greater(), [&](int64_t id) {
    return std::tuple(scores[id], tokens[id].text.size(), -id);
  });

  constexpr int64_t batch = 4096;
  const int64_t count = std::ssize(pieces);
  std::vector<std::string> merges(count);
  parallel_for(ceil_div(count, batch), [&](int64_t task) {
    Joiner joiner(vocabulary, scores);
    for (int64_t i = task * batch; i < std::min(count, (task + 1) * batch); ++i)
      merges[i] = joiner.merge_for(tokens[pieces[i]].text);
  });
  std::erase(merges, "");
  return merges;
}

}  // namespace trivet::gguf
