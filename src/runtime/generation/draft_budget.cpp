#include "runtime/generation/draft_budget.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace trivet::runtime {
namespace {

/// Chances and times are only estimates, so drafts must promise this much more.
constexpr double least_gain = 1.05;
/// A cost is about the mean of so many samples.
constexpr double most_samples = 8;
/// A cost that seems too high is never measured again. So each time it keeps a draft out, it goes
/// back towards the guess by this much. One try in some hundred runs then loses next to nothing.
constexpr double forgetting = 0.003;

double in_proportion(size_t texts, size_t rows) {
  return static_cast<double>(rows) / static_cast<double>(texts);
}

/// It is hopeful, since only what is tried gets measured.
double guessed_cost(size_t texts, size_t rows) {
  return std::min(1 + (0.1 * static_cast<double>(rows - texts)), in_proportion(texts, rows));
}

}  // namespace

DraftBudget::Cost& DraftBudget::entry(size_t texts, size_t rows) {
  return costs_[texts - 1][std::bit_width(rows - 1) - 1];
}

double DraftBudget::cost(size_t texts, size_t rows) {
  return rows == texts ? 1 : guessed_cost(texts, std::bit_ceil(rows)) + entry(texts, rows).excess;
}

void DraftBudget::trim(std::span<Draft> drafts) {
  using Lengths = std::array<size_t, largest_batch>;
  const size_t texts = drafts.size();
  Lengths lengths{};
  Lengths best{};
  const auto next_chance = [&](size_t i) {
    return lengths[i] < drafts[i].length ? drafts[i].chances[lengths[i]] : 0;
  };
  auto tokens = static_cast<double>(texts);
  double best_rate = tokens * least_gain;
  // Each further row goes to the likeliest token that is left.
  for (size_t rows = texts + 1; rows <= most_rows; ++rows) {
    size_t likeliest = 0;
    for (size_t i = 1; i < texts; ++i) {
      if (next_chance(i) > next_chance(likeliest)) likeliest = i;
    }
    if (next_chance(likeliest) == 0) break;
    tokens += next_chance(likeliest);
    ++lengths[likeliest];
    if (const double rate = tokens / cost(texts, rows); rate > best_rate) {
      best_rate = rate;
      best = lengths;
    } else if (std::has_single_bit(rows) && tokens / guessed_cost(texts, rows) > best_rate) {
      entry(texts, rows).excess *= 1 - forgetting;
    }
  }
  for (size_t i = 0; i < texts; ++i) drafts[i].length = best[i];
}

// Only neighbouring runs are compared, since caches grow and the machine's load changes.
void DraftBudget::record(size_t texts, size_t rows, double seconds) {
  if (rows != texts && !std::has_single_bit(rows)) return skip();
  Timing more{texts, rows, seconds};
  Timing fewer = std::exchange(last_, more);
  if (fewer.rows > more.rows) std::swap(fewer, more);
  if (fewer.texts != more.texts || fewer.rows == more.rows || fewer.seconds <= 0) return;
  const double sample = std::clamp(cost(texts, fewer.rows) * more.seconds / fewer.seconds, 1.0,
                                   in_proportion(texts, more.rows));
  Cost& known = entry(texts, more.rows);
  known.samples = std::min(known.samples + 1, most_samples);
  known.excess += (sample - cost(texts, more.rows)) / (known.samples + 1);
  // Where a few more rows are dear, it takes no try to tell that many more are.
  for (size_t larger = 2 * more.rows; larger <= most_rows; larger *= 2) {
    if (Cost& other = entry(texts, larger); other.samples == 0) other.excess = known.excess;
  }
}

}  // namespace trivet::runtime
