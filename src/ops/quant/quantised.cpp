#include "ops/quant/quantised.h"

#include "ops/math/math.h"
#include "ops/nn/layers.h"

namespace trivet::ops {
namespace {

void check_bytes(const Quantised& x) {
  const DType type = x.codes.dtype();
  require(type == DType::I8 || type == DType::U8, "{} does not hold 8-bit integers",
          x.codes.type());
}

/// `codes - zero`, in int32.
Value centred(Value codes, Value zero) {
  require(!zero || zero.dtype() == codes.dtype(),
          "the zero point's element type differs from that of {}", codes.type());
  return dequantise({codes, zero});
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
  const Value left = centred(a.codes, a.zero);
  return matmul(left, centred(b.codes, b.zero));
}

Value integer_convolution(const Quantised& x, const Quantised& weights, const Window& window,
                          int64_t groups) {
  check_bytes(x);
  check_bytes(weights);
  require(groups >= 1, "groups is {}", groups);
  const Value taps = taps_first(weights.codes);
  const Value zeros = weights.zero && product(weights.zero.shape()) != 1
                          ? conform(weights.zero, {taps.dim(-1)}, "the weights' zero point")
                          : weights.zero;
  const Value image = centred(channels_last(x.codes), x.zero);
  return channels_first(conv(image, centred(taps, zeros), window, groups));
}

}  // namespace trivet::ops
