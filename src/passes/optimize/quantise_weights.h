// Rounds float weights to codes, with no data to calibrate on. Each function gives nothing unless
// they are tame.
#pragma once

#include <limits>

#include "passes/analysis/quantised_weights.h"

namespace trivet {

/// Any thread tells it how many bytes of weights it has gone through, also from a recipe.
using AfterReading = std::function<void(int64_t)>;

/// Whether all are finite, and so far from overflowing that no rotation can make them.
bool is_tame(const Constant& weights);

/// 0 for a scale so small that all it covers is as good as 0.
inline float inverse_of(float scale) {
  return scale < std::numeric_limits<float>::min() ? 0 : 1 / scale;
}

/// For a number from -128 on.
inline int nearest_integer(float x) { return static_cast<int>(x + 128.5F) - 128; }

/// Layers that read the same rows.
struct QuantisedLayers {
  std::vector<QuantisedWeights> weights;
  /// What the rows are to be multiplied by, along K. They are then `is_rotated` or not.
  Tensor row_factors;
};

/// Whether rows of this length go through `hadamard` on their way to int8. On every CPU they are
/// whole long vectors, in which that takes a few instructions.
inline bool is_rotated(int64_t depth) { return depth % 64 == 0; }

/// To int8, with a scale for each column. If `pair_limit` is given, no two neighbours along K, from
/// an even place on, add up to more than that.
std::optional<QuantisedLayers> quantise_to_int8(const std::vector<Constant>& matrices,
                                                std::optional<int64_t> pair_limit,
                                                const AfterReading& after_reading);

/// Such scales for the columns of `weights`, where a pair starts at each multiple of `spacing`.
void find_int8_scales(const Tensor& weights, std::optional<int64_t> pair_limit, int64_t spacing,
                      std::span<float> scales);

/// To int8, with a scale for each row. Gives the codes and the scales.
std::optional<std::pair<Constant, Constant>> quantise_table(const Constant& table,
                                                            const AfterReading& after_reading);

}  // namespace trivet
