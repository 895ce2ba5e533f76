#include "driver/comparison.h"

#include <cmath>
#include <limits>

#include "ir/expr/scalar.h"
#include "ir/expr/shape.h"

namespace trivet {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// A long double holds every 64-bit integer.
long double number(const Scalar& value) {
  if (is_float(value.dtype)) return value.real;
  if (value.dtype == DType::U64) return static_cast<uint64_t>(value.integer);
  return value.integer;
}

double distance(long double a, long double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a) || std::isnan(b) ? infinity : static_cast<double>(std::abs(a - b));
}

}  // namespace

Tolerance usual_tolerance(DType type) {
  return size_of(type) == 2 ? Tolerance{2e-2, 2e-2} : Tolerance{1e-3, 1e-4};
}

Comparison compare(std::string name, const Tensor& actual, const Tensor& expected,
                   const Tolerance& tolerance) {
  const Dims shape = to_dims(actual.shape());
  if (actual.shape() != expected.shape()) {
    return {std::move(name), false, infinity,
            fmt::format("its shape is {}, not {}", shape, to_dims(expected.shape()))};
  }
  const Tolerance usual = usual_tolerance(actual.dtype());
  const double rtol = is_float(actual.dtype()) ? tolerance.rtol.value_or(*usual.rtol) : 0;
  const double atol = is_float(actual.dtype()) ? tolerance.atol.value_or(*usual.atol) : 0;
  Comparison result{std::move(name)};
  int64_t wrong = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const long double wanted = number(read_element(expected, i));
    const double error = distance(number(read_element(actual, i)), wanted);
    result.error = std::max(result.error, error);
    if (error == 0 || (error < infinity && error <= atol + rtol * std::abs(wanted))) continue;
    if (wrong++ == 0) first = i;
  }
  if (wrong == 0) return result;
  result.agrees = false;
  result.detail = fmt::format("{} of {} elements {} off, and {} is {}, not {}", wrong,
                              actual.size(), wrong == 1 ? "is" : "are", unflatten(first, shape),
                              read_element(actual, first), read_element(expected, first));
  return result;
}

std::string to_text(const Comparison& comparison) {
  const auto& [name, agrees, error, detail] = comparison;
  return fmt::format("{}: {}, with a largest error of {:.2g}{}{}", quote(name),
                     agrees ? "agrees" : "differs", error, agrees ? "" : ": ", detail);
}

}  // namespace trivet
