// The loops run along rows of [K, N], with a running value for each column, so that they vectorise.
// They take a strip of the columns at a time, which stays in the cache however large the layer is.
#include "passes/optimize/quantise_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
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

/// Calls `body` with each strip of the positions along `axis`, and with the first of those.
void for_strips(const Constant& weights, int axis,
                const std::function<void(const Matrix&, int64_t)>& body) {
  constexpr int64_t width = 64;
  const Constant whole = weights.for_slicing();
  std::vector<int64_t> start{0, 0};
  for (std::vector<int64_t> shape = whole.shape(); start[axis] < whole.shape()[axis];
       start[axis] += width) {
    shape[axis] = std::min(width, whole.shape()[axis] - start[axis]);
    body(Matrix(whole.sliced(start, {1, 1}, shape)), start[axis]);
  }
}

/// Whether all are finite, and so far from overflowing that the rotation cannot make them.
bool is_tame(const Constant& weights) { return weights.bound() < 1e35; }

/// 0 for a scale so small that all it covers is as good as 0.
float inverse_of(float scale) { return scale < std::numeric_limits<float>::min() ? 0 : 1 / scale; }

/// To the nearest, for a number from -128 on.
int rounded(float x) { return static_cast<int>(x + 128.5F) - 128; }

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
Tensor balancing_factors(const std::vector<Constant>& matrices) {
  std::vector<double> sizes(matrices.front().shape()[0]);
  for (const Constant& matrix : matrices) {
    for_strips(matrix, 1, [&](const Matrix& strip, int64_t) {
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

void find_scales(const Matrix& matrix, std::optional<int64_t> pair_limit,
                 std::span<float> largest) {
  // Rounding two weights can add 1 to their sum.
  const float pair_share = pair_limit ? 127.0F / static_cast<float>(*pair_limit - 1) : 0;
  std::ranges::fill(largest, 0);
  for (int64_t k = 0; k < matrix.rows; k += 2) {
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

QuantisedWeights to_int8(const Constant& weights, Floats factors,
                         std::optional<int64_t> pair_limit) {
  const int64_t columns = weights.shape()[1];
  const Tensor codes(DType::I8, weights.shape());
  const Tensor scales(DType::F32, {1, columns});
  for_strips(weights, 1, [&](const Matrix& given, int64_t first) {
    const Matrix strip = compensated(given, factors);
    const std::span own = scales.values<float>().subspan(first, strip.columns);
    find_scales(strip, pair_limit, own);
    std::vector<float> inverses;
    for (const float scale : own) inverses.push_back(inverse_of(scale));
    for (int64_t k = 0; k < strip.rows; ++k) {
      const Floats row = strip.row(k);
      int8_t* __restrict to = codes.values<int8_t>().data() + k * columns + first;
      for (size_t n = 0; n < row.size(); ++n)
        to[n] = static_cast<int8_t>(rounded(row[n] * inverses[n]));
    }
  });
  const Tensor zero(DType::I8, {1, 1});
  zero.values<int8_t>()[0] = 0;
  return {Constant(codes), 8, Constant(zero), Constant(scales), weights.shape()[0]};
}

/// The zeros and scales of the block of rows from `first` up to `end`.
void fit_block(const Matrix& matrix, int64_t first, int64_t end, uint8_t* zeros, BFloat16* scales) {
  std::vector<float> low(matrix.columns);
  std::vector<float> high(matrix.columns);
  for (int64_t k = first; k < end; ++k) {
    const Floats row = matrix.row(k);
    for (size_t n = 0; n < row.size(); ++n) {
      low[n] = std::min(low[n], row[n]);
      high[n] = std::max(high[n], row[n]);
    }
  }
  for (int64_t n = 0; n < matrix.columns; ++n) {
    // Clipping the two extremes a little costs less than it saves on all the others.
    constexpr double steps = 15.5;
    scales[n] = BFloat16((double{high[n]} - low[n]) / steps);
    const float inverse = inverse_of(static_cast<float>(scales[n]));
    zeros[n] = std::clamp(rounded(7.5F - (low[n] / 2 + high[n] / 2) * inverse), 0, 15);
  }
}

void round_to_int4(const Constant& weights, int64_t block, const Tensor& zeros,
                   const Tensor& scales, uint8_t* codes) {
  const int64_t columns = weights.shape()[1];
  for_strips(weights, 1, [&](const Matrix& strip, int64_t first) {
    std::vector<float> inverses(strip.columns);
    for (int64_t k = 0; k < strip.rows; ++k) {
      const int64_t place = k / block * columns + first;
      for (int64_t n = 0; k % block == 0 && n < strip.columns; ++n)
        inverses[n] = inverse_of(static_cast<float>(scales.values<BFloat16>()[place + n]));
      const Floats row = strip.row(k);
      const uint8_t* zero = zeros.values<uint8_t>().data() + place;
      uint8_t* __restrict to = codes + k * columns + first;
      for (size_t n = 0; n < row.size(); ++n)
        to[n] = std::clamp<int16_t>(static_cast<int16_t>(rounded(row[n] * inverses[n]) + zero[n]),
                                    0, 15);
    }
  });
}

/// The scales are bfloat16, which has float32's range in half of its bytes. The codes are left as a
/// recipe, since in bytes they would take more memory than the whole compiled model.
QuantisedWeights to_int4(const Constant& weights, int64_t block) {
  const int64_t columns = weights.shape()[1];
  const Tensor zeros(DType::U8, {ceil_div(weights.shape()[0], block), columns});
  const Tensor scales(DType::BF16, zeros.shape());
  for_strips(weights, 1, [&](const Matrix& strip, int64_t first) {
    for (int64_t k = 0; k < strip.rows; k += block) {
      const int64_t place = k / block * columns + first;
      fit_block(strip, k, std::min(k + block, strip.rows), &zeros.values<uint8_t>()[place],
                &scales.values<BFloat16>()[place]);
    }
  });
  const Constant codes(DType::U8, weights.shape(), [=](std::byte* to) {
    round_to_int4(weights, block, zeros, scales, reinterpret_cast<uint8_t*>(to));
  });
  return {codes, 4, Constant(zeros), Constant(scales), block};
}

/// Returns the scale.
float round_row(Floats row, int8_t* __restrict codes) {
  int32_t largest = 0;  // Magnitudes order as their bits do.
  for (const float x : row) largest = std::max(largest, std::bit_cast<int32_t>(std::abs(x)));
  const float scale = std::bit_cast<float>(largest) / 127;
  const float inverse = inverse_of(scale);
  for (size_t n = 0; n < row.size(); ++n) codes[n] = static_cast<int8_t>(rounded(row[n] * inverse));
  return scale;
}

}  // namespace

std::optional<QuantisedLayers> quantise_to_int8(const std::vector<Constant>& matrices,
                                                std::optional<int64_t> pair_limit) {
  if (!std::ranges::all_of(matrices, is_tame)) return std::nullopt;
  const Tensor factors = balancing_factors(matrices);
  QuantisedLayers layers{{}, factors};
  for (const Constant& matrix : matrices)
    layers.weights.push_back(to_int8(matrix, factors.values<float>(), pair_limit));
  return layers;
}

std::optional<QuantisedLayers> quantise_to_int4(const std::vector<Constant>& matrices,
                                                int64_t block) {
  if (!std::ranges::all_of(matrices, is_tame)) return std::nullopt;
  QuantisedLayers layers;
  for (const Constant& matrix : matrices) layers.weights.push_back(to_int4(matrix, block));
  return layers;
}

std::optional<std::pair<Constant, Constant>> quantise_table(const Constant& table) {
  if (!is_tame(table)) return std::nullopt;
  const Tensor codes(DType::I8, table.shape());
  const Tensor scales(DType::F32, {table.shape()[0], 1});
  for_strips(table, 0, [&](const Matrix& strip, int64_t first) {
    for (int64_t i = 0; i < strip.rows; ++i) {
      scales.values<float>()[first + i] =
          round_row(strip.row(i), &codes.values<int8_t>()[(first + i) * strip.columns]);
    }
  });
  return std::pair(Constant(codes), Constant(scales));
}

}  // namespace trivet
