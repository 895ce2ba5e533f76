// What the tests of the compiler and of its kernels share.
#pragma once

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <random>

#include "ir/graph/text.h"
#include "ir/primitives/builder.h"

namespace trivet {

inline void PrintTo(const Dim& d, std::ostream* out) { *out << to_text(d); }

namespace test {

using Ints = std::vector<int64_t>;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// Matches a function that throws a `Kind` with `text` in its message.
template <class Kind = ModelError>
auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<Kind>(testing::HasSubstr(text));
}

/// The graph that has these statements.
inline Graph parse(const std::string& statements) {
  return parse_graph("graph {" + statements + "}", find_primitive);
}

/// Gives the same numbers with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed = 0) : engine_(seed) {}

  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool one_in(int64_t n) { return between(1, n) == 1; }

  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

  /// Floats lie in [-1, 1], and integers in [-9, 9] before they wrap.
  Tensor tensor(DType type, const Ints& shape) {
    Tensor result(type, shape);
    const int64_t most = type == DType::Bool ? 1 : 9;
    for (int64_t i = 0; i < result.size(); ++i) {
      write_element(result, i,
                    is_float(type) ? make_scalar(type, between(-999'983, 999'983) / 999'983.0)
                                   : make_integer(type, between(-most, most)));
    }
    return result;
  }

 private:
  std::mt19937_64 engine_;
};

inline Tensor vector_of(DType type, const std::vector<double>& values) {
  Tensor result(type, {std::ssize(values)});
  for (size_t i = 0; i < values.size(); ++i) write_element(result, i, make_scalar(type, values[i]));
  return result;
}

inline Ints shape_at(const Dims& shape, const Bindings& sizes) {
  return constants(substitute(shape, sizes)).value();
}

/// With no tolerance, even the sign of a zero counts.
template <class Real>
bool is_close(Real actual, Real expected, double tolerance) {
  if (tolerance > 0 && std::isfinite(expected)) {
    return std::abs(actual - expected) <= tolerance * (1 + std::abs(expected));
  }
  if (std::isnan(expected)) return std::isnan(actual);
  return actual == expected && std::signbit(actual) == std::signbit(expected);
}

/// Floats may differ by `tolerance * (1 + |expected|)`. All else must be equal.
inline testing::AssertionResult agree(const Tensor& actual, const Tensor& expected,
                                      double tolerance = 0) {
  const TensorType found{actual.dtype(), to_dims(actual.shape())};
  const TensorType wanted{expected.dtype(), to_dims(expected.shape())};
  if (found != wanted) {
    return testing::AssertionFailure() << to_text(found) << " should be " << to_text(wanted);
  }
  const int64_t wrong = dispatch(wanted.dtype, [&]<class T>(T) {
    // A bool is compared as a byte, since it must be stored as 0 or 1.
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    const auto* a = static_cast<const Stored*>(actual.data());
    const auto* b = static_cast<const Stored*>(expected.data());
    int64_t i = 0;
    if constexpr (!std::is_integral_v<T>) {
      using Real = ComputeType<T>;
      while (i < expected.size() && is_close(Real(a[i]), Real(b[i]), tolerance)) ++i;
    } else {
      while (i < expected.size() && a[i] == b[i]) ++i;
    }
    return i;
  });
  if (wrong == expected.size()) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << fmt::format("element {} of {} is {}, not {}", to_text(unflatten(wrong, wanted.shape)),
                        wanted, read_element(actual, wrong), read_element(expected, wrong));
}

}  // namespace test
}  // namespace trivet
