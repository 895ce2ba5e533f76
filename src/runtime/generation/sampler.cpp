#include "runtime/generation/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "platform/process.h"
#include "support/error.h"

namespace trivet::runtime {
namespace {

/// All tokens that are less likely than the likeliest by more than e to this have, together, less
/// of a chance than a float32 can add to 1.
constexpr float negligible = -32;

void check(bool holds, std::string_view name, std::string_view range, double value) {
  require<InputError>(holds, "{} should be {}, not {}", name, range, value);
}

using Floats = float __attribute__((vector_size(16)));
constexpr size_t chains = 4;
constexpr size_t run = chains * sizeof(Floats) / sizeof(float);

Floats load(std::span<const float> scores, size_t first, size_t chain) {
  Floats x;
  std::memcpy(&x, &scores[first + (chain * run / chains)], sizeof x);
  return x;
}

/// NaN if any score is one.
float greatest(std::span<const float> scores) {
  std::array<Floats, chains> tops;
  tops.fill(Floats{} - INFINITY);
  auto are_nans = Floats{} != Floats{};
  size_t i = 0;
  for (; i + run <= scores.size(); i += run) {
#pragma GCC unroll 4
    for (size_t chain = 0; chain < chains; ++chain) {
      const Floats x = load(scores, i, chain);
      tops[chain] = x > tops[chain] ? x : tops[chain];
      are_nans |= x != x;  // NOLINT(misc-redundant-expression)
    }
  }
  float top = -INFINITY;
  const auto take = [&](float x) { top = x > top || std::isnan(x) ? x : top; };
  for (size_t lane = 0; lane < run / chains; ++lane) {
    for (const Floats& chain : tops) take(are_nans[lane] != 0 ? NAN : chain[lane]);
  }
  std::ranges::for_each(scores.subspan(i), take);
  return top;
}

int64_t place_of(float score, std::span<const float> scores) {
  size_t i = 0;
  for (; i + run <= scores.size(); i += run) {
    auto are_equal = Floats{} != Floats{};
#pragma GCC unroll 4
    for (size_t chain = 0; chain < chains; ++chain) are_equal |= load(scores, i, chain) == score;
    const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(are_equal);
    if ((low | high) != 0) break;
  }
  return std::ranges::find(scores.subspan(i), score) - scores.begin();
}

double total_weight(const auto& candidates) {
  double total = 0;
  for (const auto& candidate : candidates) total += candidate.weight;
  return total;
}

}  // namespace

Sampler::Sampler(const Sampling& sampling)
    : sampling_(sampling), random_(sampling.seed ? *sampling.seed : random_bits()) {
  const auto& [most, temperature, top_k, top_p, min_p, penalty, seed, ignore_eos, speculate] =
      sampling;
  check(most.value_or(0) >= 0, "max_new_tokens", "0 or more", most.value_or(0));
  check(temperature >= 0 && std::isfinite(temperature), "temperature", "0 or more", temperature);
  check(top_k >= 0, "top_k", "0 or more", top_k);
  check(top_p > 0 && top_p <= 1, "top_p", "over 0 and at most 1", top_p);
  check(min_p >= 0 && min_p <= 1, "min_p", "from 0 to 1", min_p);
  check(penalty > 0 && std::isfinite(penalty), "repetition_penalty", "over 0", penalty);
}

int64_t Sampler::pick(std::span<float> scores, std::span<const int64_t> text) {
  if (sampling_.repetition_penalty != 1) penalise(scores, text);
  const float top = greatest(scores);
  require(
      std::isfinite(top),
      "the model gives a token the score {}. If its keys or values overflow float16, compile it "
      "with the option cache=fp32",
      top);
  if (sampling_.temperature == 0) return place_of(top, scores);
  const std::span<Candidate> left = narrow_down(scores, top);
  // The standard's distributions differ between libraries, and its generators do not.
  double rest = static_cast<double>(random_() >> 11) * 0x1p-53 * total_weight(left);
  for (const Candidate& candidate : left) {
    rest -= candidate.weight;
    if (rest < 0) return candidate.id;
  }
  return left.back().id;
}

void Sampler::penalise(std::span<float> scores, std::span<const int64_t> text) {
  const auto penalty = static_cast<float>(sampling_.repetition_penalty);
  is_penalised_.resize(scores.size());
  for (const int64_t id : text) {
    if (is_penalised_[id]) continue;
    is_penalised_[id] = true;
    scores[id] = scores[id] < 0 ? scores[id] * penalty : scores[id] / penalty;
  }
  for (const int64_t id : text) is_penalised_[id] = false;
}

std::span<Sampler::Candidate> Sampler::narrow_down(std::span<const float> scores, float top) {
  candidates_.clear();
  candidates_.reserve(scores.size());
  const double least = top + (negligible * sampling_.temperature);
  for (int32_t id = 0; id < std::ssize(scores); ++id) {
    if (scores[id] >= least) candidates_.push_back({scores[id], id});
  }
  // A heap yields the likeliest first, and sorts no more than is kept. They gather at its end.
  const auto is_less = [](const Candidate& a, const Candidate& b) {
    return a.weight < b.weight || (a.weight == b.weight && a.id > b.id);
  };
  std::span<Candidate> left = candidates_;
  const auto keep_likeliest = [&](const auto& is_enough) {
    std::ranges::make_heap(left, is_less);
    size_t kept = 0;
    while (kept < left.size()) {
      std::ranges::pop_heap(left.first(left.size() - kept++), is_less);
      if (is_enough(left.last(kept))) break;
    }
    left = left.last(kept);
  };
  using Kept = std::span<const Candidate>;
  if (sampling_.top_k > 0)
    keep_likeliest([&](Kept kept) { return std::ssize(kept) == sampling_.top_k; });
  for (Candidate& candidate : left)
    candidate.weight =
        std::exp(static_cast<float>((candidate.weight - top) / sampling_.temperature));
  if (sampling_.top_p < 1) {
    double missing = sampling_.top_p * total_weight(left);
    keep_likeliest([&](Kept kept) { return (missing -= kept.front().weight) <= 0; });
  }
  const auto is_rare = [&](const Candidate& x) { return x.weight < sampling_.min_p; };
  return left.first(std::ranges::remove_if(left, is_rare).begin() - left.begin());
}

}  // namespace trivet::runtime
