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

/// Sums over the elements of two tensors. NaNs and infinities that they share take no part.
struct Moments {
  void add(double actual, double expected, double error) {
    errors += error * error;
    if (!std::isfinite(actual) || !std::isfinite(expected)) return;
    actuals += actual * actual;
    expecteds += expected * expected;
    products += actual * expected;
  }

  double relative_error() const { return errors == 0 ? 0 : std::sqrt(errors / expecteds); }
  double cosine() const {
    return errors == 0 ? 1 : (products == 0 ? 0 : products / std::sqrt(actuals * expecteds));
  }

  double errors = 0;
  double actuals = 0;
  double expecteds = 0;
  double products = 0;
};

std::string line_of(const Comparison& it, const std::string& figures) {
  return fmt::format("{}: {}, with {}a largest error of {:.2g}{}{}", quote(it.name),
                     it.agrees ? "agrees" : "differs", figures, it.error, it.agrees ? "" : ": ",
                     it.detail);
}

}  // namespace

Tolerance usual_tolerance(DType type) {
  return size_of(type) == 2 ? Tolerance{2e-2, 2e-2} : Tolerance{1e-3, 1e-4};
}

Comparison compare(std::string name, const Tensor& actual, const Tensor& expected,
                   const Tolerance& tolerance) {
  const Dims shape = to_dims(actual.shape());
  if (actual.shape() != expected.shape()) {
    return {
        std::move(name), false,
        infinity,        fmt::format("its shape is {}, not {}", shape, to_dims(expected.shape())),
        infinity,        0};
  }
  const Tolerance usual = usual_tolerance(actual.dtype());
  const double rtol = is_float(actual.dtype()) ? tolerance.rtol.value_or(*usual.rtol) : 0;
  const double atol = is_float(actual.dtype()) ? tolerance.atol.value_or(*usual.atol) : 0;
  Comparison result{std::move(name)};
  Moments moments;
  int64_t wrong = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const long double wanted = number(read_element(expected, i));
    const long double given = number(read_element(actual, i));
    const double error = distance(given, wanted);
    moments.add(static_cast<double>(given), static_cast<double>(wanted), error);
    result.error = std::max(result.error, error);
    if (error == 0 || (error < infinity && error <= atol + rtol * std::abs(wanted))) continue;
    if (wrong++ == 0) first = i;
  }
  result.relative_error = moments.relative_error();
  result.cosine = moments.cosine();
  if (tolerance.relative && is_float(actual.dtype())) {
    result.agrees = result.relative_error <= *tolerance.relative;
    if (!result.agrees)
      result.detail = fmt::format("the limit is {:g}%", *tolerance.relative * 100);
    return result;
  }
  if (wrong == 0) return result;
  result.agrees = false;
  result.detail = fmt::format("{} of {} elements {} off, and {} is {}, not {}", wrong,
                              actual.size(), wrong == 1 ? "is" : "are", unflatten(first, shape),
                              read_element(actual, first), read_element(expected, first));
  return result;
}

std::string to_text(const Comparison& comparison) { return line_of(comparison, ""); }

std::string to_full_text(const Comparison& comparison) {
  return line_of(comparison, fmt::format("a relative error of {:.2f}%, a cosine of {:.5f} and ",
                                         comparison.relative_error * 100, comparison.cosine));
}

}  // namespace trivet
