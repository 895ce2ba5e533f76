#include "passes/canonicalize/quantised_convs.h"

#include <algorithm>
#include <cmath>

#include "ir/reference/known.h"
#include "passes/analysis/lazy_constants.h"
#include "passes/analysis/patterns.h"
#include "passes/canonicalize/quantised_values.h"

namespace trivet {
namespace {

/// Whether `x` stands for exact multiples of a float32 scale, which may vary only along `axis`.
bool has_whole_steps(const Quantised& x, int64_t axis) {
  const auto fits = [&](Value parameter) {
    return product(parameter.shape()) == parameter.dim(axis);
  };
  return is_integer(x.zero.dtype()) && fits(x.zero) && x.blocks == Integers(x.blocks.size(), 1) &&
         (!x.scale || (x.scale.dtype() == DType::F32 && fits(x.scale)));
}

/// Null if it is not one for an integer kernel.
Value integer_conv(const Node& conv, const Quantised& x, const Quantised& weights) {
  const Dims& shape = weights.codes.shape();
  const Dim depth = product(part(shape, 0, -1));
  if (!is_gemm(conv) || !as_constant(weights.codes) || !as_constant(weights.zero)) return {};
  if (product(shape) == 0 || !proves_le(depth, max_exact_depth)) return {};
  const Values operands{ops::dequantise({x.codes, x.zero}),
                        ops::dequantise({weights.codes, weights.zero})};
  // With a single element to each zero, other passes would take these for elementwise work.
  if (std::ranges::any_of(operands, [](Value y) { return y->role == Role::Elementwise; }))
    return {};
  return x.codes.graph().copy(conv, operands);
}

Value exact_conv(const Node& conv, const Quantised& x, const Quantised& weights) {
  const Dim groups = conv.as<attr::Conv>().groups;
  const Dim& depth = weights.codes.dim(-2);
  const Dims pixels = part(x.codes.shape(), 0, -1);
  const auto multiply = [&](const Dim& start, const Dim& length, DType type) {
    Quantised image = x;
    Quantised taps = weights;
    if (length != depth) {
      const Value by_group = ops::reshape(x.codes, join(pixels, {groups, depth}));
      image.codes = ops::reshape(ops::slice_axis(by_group, x.codes.rank(), start, 1, length),
                                 join(pixels, {groups * length}));
      taps.codes = ops::slice_axis(taps.codes, taps.codes.rank() - 2, start, 1, length);
    }
    const Value left = centred(image, type);
    return left.graph().copy(conv, {left, centred(taps, type)});
  };
  const Dim largest_step =
      product(Window::of(conv).size) * ops::largest_centred(x) * ops::largest_centred(weights);
  return ops::exact_product(depth, largest_step, multiply);
}

}  // namespace

Value convolve_codes(const Node& conv, const Quantised& x, const Quantised& weights,
                     bool keeps_codes) {
  if (!has_whole_steps(x, 0) || !has_whole_steps(weights, -1)) return {};
  Value sums = keeps_codes ? integer_conv(conv, x, weights) : Value();
  if (!x.scale) return sums ? sums : exact_conv(conv, x, weights);
  if (keeps_codes && !is_gemm(conv)) {
    const Value image = centred(x, DType::F32);
    sums = image.graph().copy(conv, {image, centred(weights, DType::F32)});
  }
  if (!sums) return {};
  const Value products = ops::cast(sums, DType::F32);
  return products * (x.scale * weights.scale);
}

Value convolve_floats(const Node& conv, Value image, const Quantised& weights) {
  constexpr int64_t least_weights = 1024;
  if (!is_gemm(conv) || !weights.scale || !has_whole_steps(weights, -1)) return {};
  const std::optional<Constant> codes = as_constant(weights.codes);
  if (!codes || codes->size() < least_weights || !as_constant(weights.zero)) return {};
  const Value decoded = ops::dequantise(weights);
  return decoded->role == Role::Elementwise ? Value() : image.graph().copy(conv, {image, decoded});
}

std::optional<Quantised> max_pool_codes(const Node& node, const Quantised& x) {
  if (!node.is(prim::pool(Op::Max)) || !x.scale || !has_whole_steps(x, 0)) return std::nullopt;
  const double scale = ops::present_scalar(x.scale).value_or(Scalar()).real;
  if (!(scale > 0 && std::isfinite(scale)) || !always_meets_a_pixel(Window::of(node)))
    return std::nullopt;
  Quantised pooled = x;
  pooled.codes = x.codes.graph().copy(node, {x.codes});
  return pooled;
}

}  // namespace trivet
