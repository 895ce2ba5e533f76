#include "passes/analysis/quantised_weights.h"

#include <algorithm>

#include "ir/graph/packed_bits.h"
#include "passes/analysis/lazy_constants.h"
#include "passes/analysis/patterns.h"
#include "support/memory.h"

namespace trivet {
namespace {

bool is_unpacked(Value codes) {
  while (views_operand(*codes)) codes = codes->operands[0];
  return codes->is(prim::unpack_bits);
}

}  // namespace

std::optional<QuantisedWeights> QuantisedWeights::of(const Quantised& x) {
  if (x.codes.rank() != 2 || size_of(x.codes.dtype()) != 1) return std::nullopt;
  if (x.scale && compute_type(x.scale.dtype()) != DType::F32) return std::nullopt;
  const bool has_blocks = !x.is_uniform_along(0);
  if (x.blocks[1] != 1 || (has_blocks && x.blocks[0] % block_unit != 0)) return std::nullopt;
  const std::optional<Constant> codes = as_constant(x.codes);
  if (!codes || codes->size() == 0) return std::nullopt;
  const std::optional<Constant> zeros = as_constant(x.zero);
  const std::optional<Constant> scales = x.scale ? as_constant(x.scale) : std::nullopt;
  if (!zeros || (x.scale && !scales)) return std::nullopt;
  return QuantisedWeights{*codes,
                          is_unpacked(x.codes) ? 4 : 8,
                          *zeros,
                          scales,
                          has_blocks ? x.blocks[0] : codes->shape()[0],
                          x.rounded};
}

std::optional<QuantisedWeights> QuantisedWeights::of(Value x) {
  return x->is(prim::dequantise) ? of(Quantised::of(*x)) : std::nullopt;
}

QuantisedWeights QuantisedWeights::concatenated(const std::vector<QuantisedWeights>& parts) {
  std::vector<Constant> codes;
  std::vector<Constant> zeros;
  std::vector<Constant> scales;
  for (const QuantisedWeights& each : parts) {
    const Integers shape{ceil_div(each.depth(), each.block), each.columns()};
    codes.push_back(each.codes);
    zeros.push_back(each.zeros.stretched(shape));
    if (each.scales) scales.push_back(each.scales->stretched(shape));
  }
  QuantisedWeights all = parts.front();
  all.codes = Constant::concatenated(std::move(codes), 1);
  all.zeros = Constant::concatenated(std::move(zeros), 1);
  if (all.scales) all.scales = Constant::concatenated(std::move(scales), 1);
  return all;
}

Value QuantisedWeights::add_to(Graph& graph) const {
  const Value stored = graph.constant(bits == 4 ? pack_nibbles(codes) : codes);
  return ops::dequantise({ops::slice_axis(ops::unpack_bits(stored, bits), 1, 0, 1, columns()),
                          graph.constant(zeros),
                          scales ? graph.constant(*scales) : Value(),
                          {has_blocks() ? block : 1, 1},
                          rounded});
}

bool QuantisedWeights::takes_codes() const {
  if (rounded || !is_integer(zeros.dtype())) return false;
  if (!has_blocks()) return bits == 8 && depth() <= max_exact_depth;
  // In blocks, the centred codes themselves must fit int8.
  if (bits == 4) return true;
  const Tensor all = zeros.load();
  const uint8_t middle = codes.dtype() == DType::U8 ? 128 : 0;
  return std::ranges::count(all.values<uint8_t>(), middle) == all.size();
}

bool QuantisedWeights::is_like(const QuantisedWeights& other) const {
  const auto form = [](const QuantisedWeights& x) {
    return std::tuple(x.codes.dtype(), x.bits, x.block, x.rounded, x.zeros.dtype(),
                      x.scales ? std::optional(x.scales->dtype()) : std::nullopt);
  };
  return form(*this) == form(other);
}

}  // namespace trivet
