#include "ir/primitives/widening_conv.h"

#include <utility>

#include "ir/expr/shape.h"
#include "ir/primitives/weights.h"

namespace trivet {
namespace {

bool is_ordered(const Call& call) { return call.operands.size() == 4; }

void check_operands(const Call& call, const Runs& runs, const Dims& matrix) {
  const auto& conv = call.attributes.as<attr::Conv>();
  const TensorType& x = call.operands[0];
  const TensorType& packed = call.operands[1];
  require(is_integer(x.dtype) && size_of(x.dtype) == 1 && packed.dtype == DType::I8 &&
              matrix.size() == 2 && x.shape.back() % conv.groups == 0 &&
              matrix[1] % conv.groups == 0 &&
              (is_ordered(call) || matrix[0] == product(runs.shape) * runs.padded),
          "{} cannot be convolved with {}", x, packed);
  require(call.operands[2] == TensorType{x.dtype, {x.shape[0]}},
          "{} is not a code for each image of {}", call.operands[2], x);
  require(!conv.winograd ||
              (!conv.streak && x.shape.back() / conv.groups % conv.packing.kr.value_or(1) == 0),
          "Winograd's form needs whole steps of channels, in their order");
  if (!is_ordered(call)) return;
  require(conv.groups == 1 && *conv.streak >= 1 && packed.shape[2] % *conv.streak == 0 &&
              call.operands[3] == TensorType{DType::I16, part(packed.shape, 1, 3)},
          "{} is not an order for {}", call.operands[3], packed);
}

/// The code that the result's element `index` meets at `k` of its runs.
Expr load_code(const Call& call, const Runs& runs, const Dims& index, const Dim& k) {
  const auto& conv = call.attributes.as<attr::Conv>();
  const Dims& shape = call.operands[0].shape;
  const Dim channels = shape.back() / conv.groups;
  const Dim group = index.back() / (*conv.packing.columns / conv.groups);
  const Dim place = k % runs.padded;
  Dims tap = unflatten(k / runs.padded, runs.shape);
  tap.back() = tap.back() + place / channels;
  const Dims at = conv.window.coordinates(part(index, 1, -1), tap);
  return expr::guard(
      join(inside(at, part(shape, 1, -1)), {runs.length - 1 - place}),
      call.load(0, join(join({index[0]}, at), {group * channels + place % channels})),
      call.load(2, {index[0]}));
}

}  // namespace

Runs::Runs(const Window& window, const Dim& channels, int64_t kr)
    : shape(window.size), length(channels) {
  if (window.dilations.back() == 1) length = length * std::exchange(shape.back(), 1);
  padded = ceil_div(length, kr) * kr;
}

Expr widening_conv_element(const Call& call, const Dims& index) {
  const auto& conv = call.attributes.as<attr::Conv>();
  const Weights weights(call, conv.groups, conv.packing);
  const int64_t kr = conv.packing.kr.value_or(1);
  const Runs runs(conv.window, call.operands[0].shape.back() / conv.groups, kr);
  check_operands(call, runs, weights.shape());
  const Dim& depth = weights.shape()[0];
  const Dim k = Dim::variable(depth);
  const Dim steps = product(runs.shape) * runs.padded / kr;
  const Dim taps = product(conv.window.size);
  Dim step = is_ordered(call) ? Dim::variable(steps) : k / kr;
  if (conv.winograd) step = step % taps * (steps / taps) + step / taps;
  Expr code = load_code(call, runs, index, step * kr + k % kr);
  if (is_ordered(call)) {
    const Dim panel = index.back() / (call.operands[1].shape[3] / kr);
    code = expr::lookup(step, steps, call.load(3, {panel, k / kr}), code);
  }
  const Expr term = expr::apply(Op::Mul, {expr::cast(code, DType::I32),
                                          expr::cast(weights.load({k}, index.back()), DType::I32)});
  return expr::reduce(Op::Add, {k}, {depth}, term);
}

}  // namespace trivet
