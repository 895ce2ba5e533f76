#include "passes/optimize/quantise_blocks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace trivet {
namespace {

using Block = std::array<float, BlockLayout::run>;

/// Reductions keep this many running values, so that they vectorise.
constexpr size_t lanes = 4;
using Lanes = std::array<float, lanes>;

/// One way to round a block. The scales are bfloat16, which has float32's range.
struct Rounding {
  uint16_t scale;
  int zero;
  std::array<uint8_t, BlockLayout::run> codes;
  float error;  ///< The sum of the squares.
};

uint16_t bits_of(float scale) { return std::bit_cast<uint16_t>(BFloat16(scale)); }

Rounding round_with(const Block& block, uint16_t scale, int zero, int greatest) {
  const auto step = static_cast<float>(std::bit_cast<BFloat16>(scale));
  const float inverse = std::copysign(inverse_of(std::abs(step)), step);
  Rounding made{scale, zero};
  Block misses;
  for (size_t i = 0; i < block.size(); ++i) {
    const float exact = block[i] * inverse + static_cast<float>(zero);
    const auto nearest = static_cast<int16_t>(nearest_integer(exact));
    const int16_t code = std::clamp<int16_t>(nearest, 0, static_cast<int16_t>(greatest));
    made.codes[i] = static_cast<uint8_t>(code);
    misses[i] = exact - static_cast<float>(code);
  }
  Lanes sums{};
  for (size_t i = 0; i < block.size(); i += lanes) {
    for (size_t j = 0; j < lanes; ++j) sums[j] += misses[i + j] * misses[i + j];
  }
  made.error = std::accumulate(sums.begin(), sums.end(), 0.0F);
  return made;
}

/// With 0 among them.
std::pair<float, float> range_of(const Block& block) {
  Lanes low{};
  Lanes high{};
  for (size_t i = 0; i < block.size(); i += lanes) {
    for (size_t j = 0; j < lanes; ++j) {
      low[j] = std::min(low[j], block[i + j]);
      high[j] = std::max(high[j], block[i + j]);
    }
  }
  return {std::ranges::min(low), std::ranges::max(high)};
}

/// The largest magnitude becomes the code 0, since that side of the middle has one step more.
Rounding round_about_middle(const Block& block, int bits) {
  const auto [low, high] = range_of(block);
  const int middle = 1 << (bits - 1);
  const float scale = (high > -low ? high : low) / static_cast<float>(-middle);
  return round_with(block, bits_of(scale), middle, 2 * middle - 1);
}

/// The scale's low bits are the zero, so it takes the better of the two nearest that have those.
Rounding round_with_own_zero(const Block& block) {
  const auto [low, high] = range_of(block);
  // Clipping the two extremes a little costs less than it saves on all the others.
  const float ideal = high / 15.5F - low / 15.5F;
  if (ideal < 2 * std::numeric_limits<float>::min()) return round_with(block, 0, 0, 15);
  const int zero = std::clamp(static_cast<int>(8 - (low / 2 + high / 2) / ideal), 0, 15);
  const auto below = static_cast<uint16_t>(((bits_of(ideal) - zero) & ~15) + zero);
  const Rounding finer = round_with(block, below, zero, 15);
  const Rounding coarser = round_with(block, below + 16, zero, 15);
  const float ratio = static_cast<float>(std::bit_cast<BFloat16>(coarser.scale)) /
                      static_cast<float>(std::bit_cast<BFloat16>(finer.scale));
  return finer.error < coarser.error * ratio * ratio ? finer : coarser;
}

/// Reads the weights a panel at a time, which stays in the cache however large the layer is.
class Rounder {
 public:
  Rounder(const Constant& weights, int64_t bits, AfterReading after_reading)
      : weights_(weights.slices_cheaply() ? weights : Constant(weights.load())),
        bits_(static_cast<int>(bits)),
        after_reading_(std::move(after_reading)) {}

  void operator()(const GroupWriter& to, int64_t column, int64_t group) {
    if (column % BlockLayout::width == 0 && group == 0) read_panel(column);
    const int64_t depth = weights_.shape()[1];
    const int64_t k = group * BlockLayout::run;
    Block block{};
    std::copy_n(&panel_.values<float>()[column % BlockLayout::width * depth + k],
                std::min(BlockLayout::run, depth - k), block.begin());
    const Rounding best =
        to.layout.zeros ? round_with_own_zero(block) : round_about_middle(block, bits_);
    to.set(to.layout.scales, 0, &best.scale);
    to.set_codes(0, best.codes);
  }

 private:
  void read_panel(int64_t first) {
    const int64_t count = std::min(BlockLayout::width, weights_.shape()[0] - first);
    const Constant given = weights_.sliced({first, 0}, {1, 1}, {count, weights_.shape()[1]});
    panel_ = (given.dtype() == DType::F32 ? given : given.cast(DType::F32)).load();
    after_reading_(given.bytes());
  }

  Constant weights_;
  int bits_;
  AfterReading after_reading_;
  Tensor panel_;
};

}  // namespace

BlockWeights quantise_blocks(const Constant& weights, int64_t bits,
                             const AfterReading& after_reading) {
  BlockFormat format{.bits = bits, .mantissa = mantissa_of(DType::BF16)};
  if (bits == 4) {
    format.zero_bits = 4;
  } else {
    format.zero = int64_t{1} << (bits - 1);
  }
  return BlockWeights::make({format, weights.shape()[0], weights.shape()[1]},
                            [=] { return Rounder(weights, bits, after_reading); });
}

}  // namespace trivet
