#include "ops/quant/quantised.h"

#include "ir/reference/known.h"
#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

void check_bytes(const Quantised& x) {
  const DType type = x.codes.dtype();
  require(type == DType::I8 || type == DType::U8, "{} does not hold 8-bit integers",
          x.codes.type());
}

/// `codes - zero`, in int32 or float32.
Value centred(Value codes, Value zero, DType type) {
  const Value one = type == DType::I32 ? Value() : scalar(codes.graph(), make_scalar(type, 1));
  require(!zero || zero.dtype() == codes.dtype(),
          "the zero point's element type differs from that of {}", codes.type());
  return dequantise({codes, zero, one});
}

/// By way of each row's, so that many threads can share the work.
Value maximum_of_all(Value x) {
  const Value rows = x.rank() == 0 ? x : reduce(Op::Max, x, {-1});
  return reduce(Op::Max, reshape(rows, {product(rows.shape())}), {0});
}

}  // namespace

Quantised quantise_to_fit(Value x) {
  require(x.dtype() == DType::F32, "{} does not hold float32", x.type());
  const auto [low, high] = range_by(x, maximum_of_all);
  const Value scale = select(equal(low, high), scalar_like(x, 1), (high - low) / 255);
  const Value zero = reshape(quantise(-low / scale, {}, DType::U8), {});
  const Value step = reshape(scale, {});
  return {quantise(x / step, zero, DType::U8), zero, step};
}

Value integer_matmul(const Quantised& a, const Quantised& b) {
  check_bytes(a);
  check_bytes(b);
  const Value left = centred(a.codes, a.zero, DType::I32);
  return matmul(left, centred(b.codes, b.zero, DType::I32));
}

Value integer_convolution(const Quantised& x, const Quantised& weights, const Window& window,
                          int64_t groups) {
  check_bytes(x);
  check_bytes(weights);
  require(groups >= 1, "groups is {}", groups);
  const Value taps = taps_first(weights.codes);
  const Dim& depth = taps.dim(-2);
  Value image = channels_last(x.codes);
  const Dims pixels = part(image.shape(), 0, -1);
  image = conform(image, join(pixels, {groups * depth}), "the input, with its channels last,");
  const Value zeros = weights.zero && product(weights.zero.shape()) != 1
                          ? conform(weights.zero, {taps.dim(-1)}, "the weights' zero point")
                          : weights.zero;
  const auto multiply = [&](const Dim& start, const Dim& length, DType type) {
    const Value some = narrow(reshape(image, join(pixels, {groups, depth})), -1, start, length);
    return conv(centred(reshape(some, join(pixels, {groups * length})), x.zero, type),
                centred(narrow(taps, -2, start, length), zeros, type), window, groups);
  };
  const Dim largest_step = product(window.size) * largest_centred(x) * largest_centred(weights);
  return channels_first(exact_product(depth, largest_step, multiply));
}

}  // namespace trivet::ops
