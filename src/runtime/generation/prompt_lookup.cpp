#include "runtime/generation/prompt_lookup.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace trivet::runtime {
namespace {

constexpr int hash_bits = 13;
// These two bound the time of a search.
constexpr int most_candidates = 32;
constexpr size_t longest_match = 32;

/// A record remembers about the last 30 tries, and starts as if it had seen two.
constexpr double fading = 0.97;
constexpr double prior_tries = 2;

size_t hash_of_last_pair(std::span<const int64_t> text) {
  const auto pair = static_cast<uint64_t>((text.end()[-2] << 32) + text.back());
  return pair * 0x9e3779b97f4a7c15 >> (64 - hash_bits);
}

/// The lengths 2, 3, 4, 5 to 6, 7 to 10, 11 to 18, and all longer ones each have a record.
size_t record_of(size_t matched) {
  return matched == 2 ? 0 : 1 + std::bit_width(std::min(matched, longest_match) - 3);
}

}  // namespace

void PromptLookup::reserve(size_t length) {
  latest_.resize(size_t{1} << hash_bits);
  earlier_.reserve(length + 1);
}

Draft PromptLookup::draft(std::span<const int64_t> text, size_t most) {
  // A prompt says nothing of what the model would have written, so it is only linked.
  const bool is_prompt = earlier_.empty();
  while (earlier_.size() <= text.size()) {
    const std::span seen = text.first(earlier_.size());
    earlier_.push_back(
        seen.size() < 2 ? 0 : std::exchange(latest_[hash_of_last_pair(seen)], seen.size()));
    if (!is_prompt || seen.size() == text.size()) follow(seen);
  }
  Draft guess{.length = matched_ > 0 ? std::min(most, longest_draft) : 0};
  for (size_t i = 0; i < guess.length; ++i) {
    // A match that runs into the draft itself repeats.
    guess.ids[i] = text[source_ + (i % (text.size() - source_))];
    guess.chances[i] = (i == 0 ? 1 : guess.chances[i - 1]) * chance_after(matched_ + i);
  }
  return guess;
}

void PromptLookup::follow(std::span<const int64_t> text) {
  if (matched_ == 0) return search(text);
  const bool goes_on = text[source_] == text.back();
  Record& record = records_[record_of(matched_)];
  record = {(record.hits * fading) + (goes_on ? 1 : 0), (record.tries * fading) + 1};
  if (!goes_on) return search(text);
  // No other match can have become longer than the longest.
  ++source_;
  ++matched_;
}

void PromptLookup::search(std::span<const int64_t> text) {
  matched_ = 0;
  size_t end = earlier_.back();
  for (int tried = 0; end > 0 && tried < most_candidates; ++tried, end = earlier_[end]) {
    size_t length = 0;
    while (length < std::min(end, longest_match) &&
           text[end - 1 - length] == text[text.size() - 1 - length])
      ++length;
    if (length < 2 || length <= matched_) continue;
    source_ = end;
    matched_ = length;
  }
}

double PromptLookup::chance_after(size_t matched) const {
  const auto length = static_cast<double>(std::min(matched, longest_match));
  const double prior = (length - 1) / (length + 2);
  const Record& record = records_[record_of(matched)];
  return (record.hits + (prior * prior_tries)) / (record.tries + prior_tries);
}

}  // namespace trivet::runtime
