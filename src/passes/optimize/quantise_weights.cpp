// The loops run along rows of [K, N], with a running value for each column, so that they vectorise.
// They take a strip of the columns at a time, which stays in the cache however large the layer is.
#include "passes/optimize/quantise_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "ir/primitives/hadamard.h"
#include "support/memory.h"

namespace trivet {
namespace {

using Floats = std::span<const float>;

class Matrix {
 public:
  explicit Matrix(const Constant& weights)
      : rows(weights.shape()[0]),
        columns(weights.shape()[1]),
        elements_((weights.dtype() == DType::F32 ? weights : weights.cast(DType::F32)).load()) {}

  Floats row(int64_t k) const { return elements_.values<float>().subspan(k * columns, columns); }

  int64_t rows;
  int64_t columns;

 private:
  Tensor elements_;
};

/// Some columns of float weights, which are read a strip at a time.
struct FloatWeights {
  using Round = std::function<void(const FloatWeights&, std::byte*)>;

  /// Calls `body` with each strip of the positions along `axis`, and with the first of those.
  void for_strips(int axis, const std::function<void(const Matrix&, int64_t)>& body) const {
    constexpr int64_t width = 64;
    const Constant whole = weights.slices_cheaply() ? weights : Constant(weights.load());
    std::vector<int64_t> shape{rows, columns};
    for (int64_t first = 0, end = shape[axis]; first < end; first += width) {
      std::vector<int64_t> corner{0, start};
      corner[axis] += first;
      shape[axis] = std::min(width, end - first);
      const Constant strip = whole.sliced(corner, {1, 1}, shape);
      body(Matrix(strip), first);
      after_reading(strip.bytes());
    }
  }

  /// The codes that `round` writes. They are packed block by block, without a copy of them all.
  Constant recipe(DType type, const Round& round) const {
    constexpr int64_t whole_panels = 768;  // Of any width.
    const int64_t width = weights.slices_cheaply() ? whole_panels : columns;
    std::vector<Constant> blocks;
    for (int64_t first = 0; first < columns; first += width) {
      const FloatWeights block{weights, after_reading, first, std::min(width, columns - first)};
      blocks.emplace_back(type, std::vector{rows, block.columns}, std::bind_front(round, block));
    }
    return Constant::concatenated(std::move(blocks), 1);
  }

  Constant weights;
  AfterReading after_reading;
  int64_t start = 0;
  int64_t columns = weights.shape()[1];
  int64_t rows = weights.shape()[0];
};

double sum_of_squares(Floats row) {
  std::array<double, 8> sums{};
  size_t i = 0;
  for (; i + sums.size() <= row.size(); i += sums.size()) {
    for (size_t j = 0; j < sums.size(); ++j) sums[j] += double{row[i + j]} * row[i + j];
  }
  for (; i < row.size(); ++i) sums[0] += double{row[i]} * row[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

/// A channel's rounding error grows with its weights. Moving the square root of their size to the
/// activations gives the least error in all, and shrinks the outliers of both. The factors have
/// random signs, or the rotation would gather the mean of a ReLU's results in one place.
Tensor balancing_factors(const std::vector<Constant>& matrices, const AfterReading& after_reading) {
  std::vector<double> sizes(matrices.front().shape()[0]);
  for (const Constant& matrix : matrices) {
    FloatWeights{matrix, after_reading}.for_strips(1, [&](const Matrix& strip, int64_t) {
      for (size_t k = 0; k < sizes.size(); ++k) sizes[k] += sum_of_squares(strip.row(k));
    });
  }
  for (double& size : sizes) size = std::pow(size, 0.25);
  // Then no sum of the rotation can overflow.
  const double unit = std::max(std::ranges::max(sizes), 1e-300) * hadamard_size;
  std::minstd_rand signs;  // NOLINT(cert-msc32-c,cert-msc51-cpp): each compile is to give the same.
  Tensor factors(DType::F32, {std::ssize(sizes)});
  for (size_t k = 0; k < sizes.size(); ++k)
    factors.values<float>()[k] = static_cast<float>(sizes[k] / (signs() % 2 == 0 ? unit : -unit));
  return factors;
}

/// Applies Hadamard's matrix along K, to the rows of one block.
void rotate(float* rows, int64_t columns) {
  for (int64_t half = 1; half < hadamard_size; half *= 2) {
    for (int64_t k = 0; k < hadamard_size; k += 2 * half) {
      float* __restrict low = rows + k * columns;
      float* __restrict high = low + half * columns;
      for (int64_t i = 0; i < half * columns; ++i) {
        const float sum = low[i] + high[i];
        high[i] = low[i] - high[i];
        low[i] = sum;
      }
    }
  }
}

/// The weights that undo what `factors`, and any rotation, do to the rows.
Matrix compensated(const Matrix& matrix, Floats factors) {
  const Tensor result(DType::F32, {matrix.rows, matrix.columns});
  const int64_t block = is_rotated(matrix.rows) ? hadamard_size : 1;
  for (int64_t k = 0; k < matrix.rows; ++k) {
    float* row = result.values<float>().data() + k * matrix.columns;
    const float factor =
        std::copysign(inverse_of(std::abs(factors[k]) * static_cast<float>(block)), factors[k]);
    std::ranges::transform(matrix.row(k), row, [&](float x) { return x * factor; });
    if (block > 1 && k % block == block - 1)
      rotate(row - (block - 1) * matrix.columns, matrix.columns);
  }
  return Matrix(Constant(result));
}

void find_scales(const Matrix& matrix, std::optional<int64_t> pair_limit, int64_t spacing,
                 std::span<float> largest) {
  // Rounding two weights can add 1 to their sum.
  const float pair_share = pair_limit ? 127.0F / static_cast<float>(*pair_limit - 1) : 0;
  std::ranges::fill(largest, 0);
  for (int64_t k = 0; k < matrix.rows; k += spacing) {
    const Floats first = matrix.row(k);
    const Floats second = matrix.row(std::min(k + 1, matrix.rows - 1));
    const float share = k + 1 < matrix.rows ? pair_share : 0;
    for (int64_t n = 0; n < matrix.columns; ++n) {
      const float either = std::max(std::abs(first[n]), std::abs(second[n]));
      largest[n] = std::max(largest[n], std::max(either, std::abs(first[n] + second[n]) * share));
    }
  }
  // A little more, so that float32's own rounding never takes a pair over its limit.
  for (float& scale : largest) scale *= 1.0001F / 127;
}

void round_to_int8(const FloatWeights& source, const Tensor& factors,
                   std::optional<int64_t> pair_limit, std::span<float> scales, int8_t* codes) {
  source.for_strips(1, [&](const Matrix& given, int64_t first) {
    const Matrix strip = compensated(given, factors.values<float>());
    const std::span own = scales.subspan(first, strip.columns);
    find_scales(strip, pair_limit, 2, own);
    std::vector<float> inverses;
    for (const float scale : own) inverses.push_back(inverse_of(scale));
    for (int64_t k = 0; codes != nullptr && k < strip.rows; ++k) {
      const Floats row = strip.row(k);
      int8_t* __restrict to = codes + k * source.columns + first;
      for (size_t n = 0; n < row.size(); ++n)
        to[n] = static_cast<int8_t>(nearest_integer(row[n] * inverses[n]));
    }
  });
}

QuantisedWeights to_int8(const FloatWeights& source, const Tensor& factors,
                         std::optional<int64_t> pair_limit) {
  // Codes that are kept are in memory twice while they are packed. A recipe takes more time.
  constexpr int64_t most_kept = 24 << 20;
  const bool is_kept = source.weights.size() <= most_kept;
  const Tensor kept = is_kept ? Tensor(DType::I8, source.weights.shape()) : Tensor();
  const Tensor scales(DType::F32, {1, source.columns});
  round_to_int8(source, factors, pair_limit, scales.values<float>(),
                is_kept ? kept.values<int8_t>().data() : nullptr);
  const Tensor zero(DType::I8, {1, 1});
  zero.values<int8_t>()[0] = 0;
  const auto round_again = [=](const FloatWeights& block, std::byte* to) {
    std::vector<float> same_scales(block.columns);
    round_to_int8(block, factors, pair_limit, same_scales, reinterpret_cast<int8_t*>(to));
  };
  const Constant codes = is_kept ? Constant(kept) : source.recipe(DType::I8, round_again);
  return {codes, 8, Constant(zero), Constant(scales), source.rows};
}

float scale_of_row(Floats row) {
  int32_t largest = 0;  // Magnitudes order as their bits do.
  for (const float x : row) largest = std::max(largest, std::bit_cast<int32_t>(std::abs(x)));
  return std::bit_cast<float>(largest) / 127;
}

void round_rows(const FloatWeights& table, Floats scales, int8_t* codes) {
  table.for_strips(0, [&](const Matrix& strip, int64_t first) {
    for (int64_t i = 0; i < strip.rows; ++i) {
      const Floats row = strip.row(i);
      const float inverse = inverse_of(scales[first + i]);
      int8_t* __restrict to = codes + (first + i) * strip.columns;
      for (size_t n = 0; n < row.size(); ++n)
        to[n] = static_cast<int8_t>(nearest_integer(row[n] * inverse));
    }
  });
}

}  // namespace

bool is_tame(const Constant& weights) { return weights.bound() < 1e35; }

void find_int8_scales(const Tensor& weights, std::optional<int64_t> pair_limit, int64_t spacing,
                      std::span<float> scales) {
  const int64_t columns = std::ssize(scales);
  find_scales(Matrix(Constant(weights).reshaped({weights.size() / columns, columns})), pair_limit,
              spacing, scales);
}

std::optional<QuantisedLayers> quantise_to_int8(const std::vector<Constant>& matrices,
                                                std::optional<int64_t> pair_limit,
                                                const AfterReading& after_reading) {
  if (!std::ranges::all_of(matrices, is_tame)) return std::nullopt;
  const Tensor factors = balancing_factors(matrices, after_reading);
  QuantisedLayers layers{{}, factors};
  for (const Constant& matrix : matrices)
    layers.weights.push_back(to_int8({matrix, after_reading}, factors, pair_limit));
  return layers;
}

std::optional<std::pair<Constant, Constant>> quantise_table(const Constant& table,
                                                            const AfterReading& after_reading) {
  if (!is_tame(table)) return std::nullopt;
  const FloatWeights source{table, after_reading};
  const Tensor scales(DType::F32, {source.rows, 1});
  source.for_strips(0, [&](const Matrix& strip, int64_t first) {
    for (int64_t i = 0; i < strip.rows; ++i)
      scales.values<float>()[first + i] = scale_of_row(strip.row(i));
  });
  const Constant codes(DType::I8, table.shape(), [=](std::byte* to) {
    round_rows(source, scales.values<float>(), reinterpret_cast<int8_t*>(to));
  });
  return std::pair(codes, Constant(scales));
}

}  // namespace trivet
