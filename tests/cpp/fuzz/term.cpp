#include "fuzz/term.h"

#include <algorithm>
#include <cmath>

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

/// Up to here, float32 holds every whole number.
constexpr double exact_limit = 0x1p24;

/// The result of arithmetic, in which `roundings` errors of rounding may add up.
Term computed(Value value, double bound, double error, double roundings = 1) {
  const DType type = value.dtype();
  // Wrapping only makes a signed integer smaller, but it makes -1 a huge unsigned one.
  if (!is_float(type)) return {value, is_signed(type) ? bound : 0x1p64};
  if (error == 0 && bound <= exact_limit) return {value, bound};
  return {value, bound, error + roundoff * roundings * bound};
}

}  // namespace

Term either(Value value, const Term& a, const Term& b) {
  return {value, std::max(a.bound, b.bound), std::max(a.error, b.error)};
}

Term added(Value value, const Term& a, const Term& b) {
  return computed(value, a.bound + b.bound, a.error + b.error);
}

Term multiplied(Value value, const Term& a, const Term& b) {
  return computed(value, a.bound * b.bound, a.error * b.bound + b.error * (a.bound + a.error));
}

Term summed(Value value, const Term& each, int64_t count) {
  const double n = static_cast<double>(std::max<int64_t>(count, 1));
  return computed(value, each.bound * n, each.error * n, std::sqrt(n));
}

Term smooth(Value value, const Term& x, double bound) {
  return {value, bound, 2 * x.error + roundoff * std::max(bound, 1.0)};
}

Term tamed(const Term& x, double limit) {
  if (x.bound <= limit) return x;
  const DType type = x.value.dtype();
  if (is_half(type)) return converted(tamed(converted(x, DType::F32), limit), type);
  if (x.is_exact()) return {ops::apply(Op::Rem, {x.value, ops::scalar_like(x.value, 7)}), 6};
  const double scale = std::exp2(std::floor(std::log2(limit / x.bound)));
  return {x.value * scale, x.bound * scale, x.error * scale};
}

Term fitted(const Term& x, const Dims& shape) {
  const int64_t rank = std::ssize(shape);
  if (rank == 0) return x.moved(ops::reshape(fitted(x, {1}).value, {}));
  const Dims given = join(Dims(std::max<int64_t>(rank - x.value.rank(), 0), 1), x.value.shape());
  const Dims from = join(part(given, 0, rank - 1), {product(part(given, rank - 1))});
  Dims after;
  for (int64_t axis = 0; axis < rank; ++axis) after.push_back(shape[axis] - from[axis]);
  const Value fill = ops::scalar_like(x.value, 1);
  return either(ops::pad(ops::reshape(x.value, from), Dims(rank, 0), after, fill), x, {fill, 1});
}

Term converted(const Term& x, DType type) {
  if (type == x.value.dtype()) return x;
  if (type == DType::Bool) return {ops::cast(x.value, type), 1};
  if (is_half(type)) {
    // Beyond 256, a whole number is rounded to another one, in the same way by everyone.
    const Term finite = tamed(x, 60'000);
    return {ops::cast(finite.value, type),
            finite.bound <= 256 ? finite.bound : finite.bound * 1.01};
  }
  const Term small = is_float(type) ? tamed(x, exact_limit) : x;
  return computed(ops::cast(small.value, type), small.bound, small.error);
}

}  // namespace trivet::test
