#include "support/half.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace trivet {
namespace {

constexpr int sign_bit = 0x8000;

template <int fraction_bits>
struct Format {
  static constexpr int bias = (1 << (14 - fraction_bits)) - 1;
  static constexpr int least_exponent = 1 - bias;
  static constexpr int infinity = sign_bit - (1 << fraction_bits);
  static constexpr int nan = infinity | (1 << (fraction_bits - 1));
};

double power_of_two(int exponent) { return std::bit_cast<double>(int64_t{exponent + 1023} << 52); }
int exponent_of(double size) { return static_cast<int>(std::bit_cast<int64_t>(size) >> 52) - 1023; }

/// The bits of the half nearest to `size`, which has no sign.
template <int fraction_bits>
int nearest(double size) {
  using F = Format<fraction_bits>;
  const int exponent = std::max(exponent_of(size), F::least_exponent);
  if (std::isnan(size)) {
    return F::nan | ((std::bit_cast<int64_t>(size) >> (52 - fraction_bits)) & (sign_bit - 1));
  }
  if (exponent > F::bias) return F::infinity;
  // The leading 1 of `steps`, and a carry from rounding it, add themselves to the exponent.
  const auto steps = static_cast<int>(std::lrint(size * power_of_two(fraction_bits - exponent)));
  return ((exponent - F::least_exponent) << fraction_bits) + steps;
}

}  // namespace

template <int fraction_bits>
Half<fraction_bits>::Half(double value)
    : bits_((std::signbit(value) ? sign_bit : 0) | nearest<fraction_bits>(std::abs(value))) {}

template <int fraction_bits>
Half<fraction_bits>::operator float() const {
  using F = Format<fraction_bits>;
  const uint32_t size = bits_ & ~sign_bit;
  uint32_t wide = (size << (23 - fraction_bits)) + ((127 - F::bias) << 23);
  if (size >= F::infinity) {
    wide |= 0xFF << 23;
  } else if (size < (1 << fraction_bits)) {
    const double denormal = size * power_of_two(F::least_exponent - fraction_bits);
    wide = std::bit_cast<uint32_t>(static_cast<float>(denormal));
  }
  return std::bit_cast<float>(wide | (static_cast<uint32_t>(bits_ & sign_bit) << 16));
}

template class Half<10>;
template class Half<7>;

}  // namespace trivet
