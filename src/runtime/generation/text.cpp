#include "runtime/generation/text.h"

#include <algorithm>
#include <bit>

namespace trivet::runtime {
namespace {

/// A reader that comes back a little late would otherwise miss every other run.
constexpr int most_steps_ahead = 2;

}  // namespace

// A prompt is too much work for a reader who may have given up.
bool Text::is_due() const {
  return !error && steps_ahead < most_steps_ahead && (is_awaited || pending() == 1);
}

void Text::reserve() {
  const size_t length = std::bit_ceil(cache.pages.size()) * page_length;
  cache.ids.reserve(length);
  tokens.reserve(length + 1);
  if (lookup) lookup->reserve(length);
}

size_t Text::absorb(size_t count, const Draft& draft, std::span<float> scores, size_t vocabulary) {
  const std::span computed = std::span(tokens).subspan(cache.ids.size(), count);
  cache.ids.insert(cache.ids.end(), computed.begin(), computed.end());
  if (!sampler) {
    std::ranges::copy(scores, logits.values<float>().subspan(scored * vocabulary).begin());
    scored += scores.size() / vocabulary;
    if (scored == tokens.size()) finish = Finish::Length;
    return 0;
  }
  if (scores.empty()) return 0;
  ++steps_ahead;
  // The sampler draws just as it would have without a draft, whose rows only save it runs.
  for (size_t row = 0;; ++row) {
    try {
      append(sampler->pick(scores.subspan(row * vocabulary, vocabulary), tokens));
    } catch (...) {
      error = std::current_exception();
      return row;
    }
    if (finish != Finish::NotYet || row == draft.length || tokens.back() != draft.ids[row])
      return row;
    cache.ids.push_back(tokens.back());
  }
}

void Text::append(int64_t id) {
  tokens.push_back(id);
  if (tokens.size() == limit) finish = Finish::Length;
  if (std::ranges::count(eos_ids, id) > 0) finish = Finish::Stop;
}

bool Text::has_news() const {
  return tokens.size() > prompt_length + delivered.ids.size() || finish != delivered.finish;
}

void Text::deliver() {
  const std::span news = std::span(tokens).subspan(prompt_length + delivered.ids.size());
  if (!news.empty()) delivered.ids.reserve(std::min<size_t>(limit - prompt_length, 1 << 20));
  delivered.ids.insert(delivered.ids.end(), news.begin(), news.end());
  delivered.finish = finish;
  steps_ahead = 0;
}

}  // namespace trivet::runtime
