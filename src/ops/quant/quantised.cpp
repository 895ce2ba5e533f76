#include "ops/quant/quantised.h"

#include <algorithm>

#include "ir/reference/known.h"
#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// A float32 holds every integer up to this.
constexpr int64_t max_exact_sum = int64_t{1} << 24;

/// Each slice of a depth is a launch, so there is a limit.
constexpr int64_t max_slices = 128;

bool is_zero(Value zero) {
  const std::optional<Tensor> known = zero ? known_value(zero) : std::nullopt;
  for (int64_t i = 0; known && i < known->size(); ++i) {
    if (read_element(*known, i).integer != 0) return false;
  }
  return !zero || known.has_value();
}

/// The greatest magnitude that a centred element can have.
int64_t magnitude(const Quantised& x) {
  const DType type = x.integers.dtype();
  require(type == DType::I8 || type == DType::U8, "{} does not hold 8-bit integers",
          x.integers.type());
  return type == DType::I8 && is_zero(x.zero) ? 128 : 255;
}

/// Computes a matmul over `length` steps of its depth from `start`, in the given type.
using PartialProduct = std::function<Value(const Dim& start, const Dim& length, DType type)>;

/// Only float32 matmuls are fast, and they are exact in any order while no sum passes 2^24. So the
/// depth is cut into slices that short, whose sums are added as integers. One step of the depth
/// adds at most `largest_step`.
Value exact_product(const Dim& depth, const Dim& largest_step, const PartialProduct& multiply) {
  const Dim longest = max_exact_sum / max(largest_step, 1);
  if (!depth.is_constant() || depth == 0 || !proves_le(depth, longest * max_slices)) {
    return multiply(0, depth, DType::I32);
  }
  const Dim length = ceil_div(depth, ceil_div(depth, longest));
  Value total;
  for (int64_t start = 0; start < depth.value(); start += length.value()) {
    const Value sums = cast(multiply(start, min(length, depth - start), DType::F32), DType::I32);
    total = total ? total + sums : sums;
  }
  return total;
}

}  // namespace

Value quantise(Value steps, Value zero, DType type) {
  const Value rounded = apply(Op::Round, {steps});
  return cast(zero ? rounded + broadcast_to(cast(zero, steps.dtype()), steps.shape()) : rounded,
              type);
}

Value centred(const Quantised& x, DType type) {
  require(is_integer(x.integers.dtype()), "{} does not hold integers", x.integers.type());
  require(!x.zero || x.zero.dtype() == x.integers.dtype(),
          "the zero point's element type differs from that of {}", x.integers.type());
  const Value wide = cast(x.integers, type);
  return is_zero(x.zero) ? wide : wide - broadcast_to(cast(x.zero, type), wide.shape());
}

FittedQuantisation quantise_to_fit(Value x) {
  require(is_float(x.dtype()), "{} does not hold floats", x.type());
  const Value none = scalar_like(x, 0);
  const auto extreme = [&](Op op) {
    return apply(op, {reshape(reduce(op, x, axis_range(0, x.rank())), {}), none});
  };
  const Value low = extreme(Op::Min);
  const Value high = extreme(Op::Max);
  const Value scale = select(equal(low, high), scalar_like(x, 1), (high - low) / 255);
  const Value zero = quantise(-low / scale, {}, DType::U8);
  return {{quantise(x / scale, zero, DType::U8), zero}, scale};
}

Value integer_matmul(const Quantised& a, const Quantised& b) {
  require(a.integers.rank() >= 1 && b.integers.rank() >= 1,
          "a scalar has no matrix product: {} times {}", a.integers.type(), b.integers.type());
  const int64_t axis = b.integers.rank() == 1 ? -1 : -2;
  const Dim& depth = b.integers.dim(axis);
  const Value left =
      conform(a.integers, join(part(a.integers.shape(), 0, -1), {depth}), "the left operand");
  const auto multiply = [&](const Dim& start, const Dim& length, DType type) {
    return matmul(centred({narrow(left, -1, start, length), a.zero}, type),
                  centred({narrow(b.integers, axis, start, length), b.zero}, type));
  };
  return exact_product(depth, magnitude(a) * magnitude(b), multiply);
}

Value integer_convolution(const Quantised& x, const Quantised& weights, const Window& window,
                          int64_t groups) {
  require(groups >= 1, "groups is {}", groups);
  const Value taps = taps_first(weights.integers);
  const Dim& depth = taps.dim(-2);
  Value image = channels_last(x.integers);
  const Dims pixels = part(image.shape(), 0, -1);
  image = conform(image, join(pixels, {groups * depth}), "the input, with its channels last,");
  const auto multiply = [&](const Dim& start, const Dim& length, DType type) {
    const Value some = narrow(reshape(image, join(pixels, {groups, depth})), -1, start, length);
    return conv(centred({reshape(some, join(pixels, {groups * length})), x.zero}, type),
                centred({narrow(taps, -2, start, length), weights.zero}, type), window, groups);
  };
  const Dim largest_step = product(window.size) * magnitude(x) * magnitude(weights);
  return channels_first(exact_product(depth, largest_step, multiply));
}

}  // namespace trivet::ops
