// The 16-bit floats. They are for storage: arithmetic on them is done in float32.
#pragma once

#include <cstdint>
#include <type_traits>

namespace trivet {

template <int fraction_bits>
class Half {
 public:
  Half() = default;
  /// Rounds once, to the nearest, and ties to even.
  explicit Half(double value);
  explicit operator float() const;

 private:
  uint16_t bits_;
};

using Float16 = Half<10>;
using BFloat16 = Half<7>;

template <class T>
concept HalfFloat = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The C++ type in which to compute with a `T`.
template <class T>
using ComputeType = std::conditional_t<HalfFloat<T>, float, T>;

}  // namespace trivet
