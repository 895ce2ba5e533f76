// Interval arithmetic that widens to "unbounded" instead of overflowing.
#pragma once

#include <algorithm>
#include <limits>

#include "ir/expr/dim.h"

namespace trivet {

inline constexpr Range unbounded{std::numeric_limits<int64_t>::min(),
                                 std::numeric_limits<int64_t>::max()};

/// Rounds down. `b` is positive.
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

inline int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, unbounded.min, unbounded.max));
}

inline Range operator+(Range a, Range b) {
  const bool no_min = a.min == unbounded.min || b.min == unbounded.min;
  const bool no_max = a.max == unbounded.max || b.max == unbounded.max;
  return {no_min ? unbounded.min : saturate(__int128{a.min} + b.min),
          no_max ? unbounded.max : saturate(__int128{a.max} + b.max)};
}

inline Range operator*(Range a, Range b) {
  const auto times = [](int64_t x, int64_t y) {
    const bool infinite = std::max(x, y) == unbounded.max || std::min(x, y) == unbounded.min;
    const __int128 product = __int128{x} * y;
    if (!infinite || product == 0) return saturate(product);
    return product > 0 ? unbounded.max : unbounded.min;
  };
  const auto [low, high] = std::minmax(
      {times(a.min, b.min), times(a.min, b.max), times(a.max, b.min), times(a.max, b.max)});
  return {low, high};
}

/// Rounds down, and takes the divisor to be positive.
inline Range operator/(Range a, Range b) {
  const int64_t least = std::max<int64_t>(b.min, 1);
  const int64_t most = std::max<int64_t>(b.max, 1);
  const int64_t smallest = b.max == unbounded.max ? 0 : a.min / most;
  return {a.min == unbounded.min ? a.min : (a.min < 0 ? floor_div(a.min, least) : smallest),
          a.max == unbounded.max ? a.max : floor_div(a.max, a.max < 0 ? most : least)};
}

}  // namespace trivet
