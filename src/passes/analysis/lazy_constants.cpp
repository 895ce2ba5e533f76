#include "passes/analysis/lazy_constants.h"

#include <ranges>

#include "ir/graph/packed_bits.h"
#include "ir/primitives/quantised.h"
#include "ir/reference/known.h"

namespace trivet {
namespace {

std::optional<Constant> transformed(const Node& node, const Constant& x) {
  if (node.is(prim::unpack_bits)) return unpack_bits(x, node.as<attr::UnpackBits>().bits);
  if (node.is(prim::cast(DType::F32))) return x.cast(DType::F32);
  return rearranged(node, x);
}

}  // namespace

std::optional<Constant> rearranged(const Node& node, const Constant& x) {
  const auto shape = constants(node.definition->type.shape);
  if (node.is(prim::transpose)) return x.transposed(node.as<attr::Transpose>().order);
  if (node.is(prim::reshape) && shape) return x.reshaped(*shape);
  if (node.is(prim::slice) && shape) {
    const auto starts = constants(node.as<attr::Slice>().starts);
    const auto steps = constants(node.as<attr::Slice>().steps);
    if (starts && steps) return x.sliced(*starts, *steps, *shape);
  }
  return std::nullopt;
}

std::optional<Constant> as_constant(Value x) {
  Values steps;
  Value start = x;
  for (; start->operands.size() == 1; start = start->operands[0]) steps.push_back(start);
  std::optional<Constant> result;
  if (start->is(prim::constant)) result = start->constant;
  for (const Value step : std::views::reverse(steps)) {
    if (result) result = transformed(*step, *result);
  }
  if (result) return result;
  const std::optional<Tensor> small = ops::known_value(x);
  return small ? std::optional(Constant(*small)) : std::nullopt;
}

}  // namespace trivet
