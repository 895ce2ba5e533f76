#include "backend/pack_weights.h"

#include <map>
#include <tuple>

#include "ir/primitives/primitives.h"

namespace trivet {
namespace {

template <class Gemm>
Attributes with_packing(const Node& node, const attr::Packing& packing) {
  Gemm attributes = node.as<Gemm>();
  attributes.packing = packing;
  return attributes;
}

}  // namespace

bool can_pack(const Node& node, const Backend& backend) {
  if (!is_gemm(node) || has_packed_weights(node)) return false;
  const Value weights = node.operands[1];
  return weights->is(prim::constant) && (node.is(prim::conv) || weights.rank() == 2) &&
         backend.has_gemm_for(node);
}

Graph pack_weights(const Graph& graph, const Backend& backend) {
  // Layers that share weights share their panels too.
  std::map<std::tuple<size_t, int64_t, int64_t, int64_t>, Value> made;
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!can_pack(node, backend)) return {};
    const Value weights = operands[1];
    const bool is_conv = node.is(prim::conv);
    const int64_t groups = is_conv ? node.as<attr::Conv>().groups : 1;
    const auto [width, kr] = backend.panel_shape(node);
    Value& packed = made[{weights->id, groups, width, kr}];
    if (!packed) packed = out.constant(weights->constant.packed(groups, width, kr));
    const attr::Packing packing{weights.dim(-1).value(),
                                kr == 1 ? std::nullopt : std::optional(kr)};
    return out.add(*node.primitive, {operands[0], packed},
                   is_conv ? with_packing<attr::Conv>(node, packing)
                           : with_packing<attr::Matmul>(node, packing));
  });
}

}  // namespace trivet
