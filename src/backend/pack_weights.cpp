#include "backend/pack_weights.h"

#include <map>
#include <tuple>

#include "ir/primitives/builder.h"
#include "ir/primitives/primitives.h"

namespace trivet {
namespace {

template <class Gemm>
Attributes with_packing(const Node& node, const attr::Packing& packing) {
  Gemm attributes = node.as<Gemm>();
  attributes.packing = packing;
  return attributes;
}

/// A table that is also a matmul's weights, as tied embeddings are, as a view of their panels.
Value view_of_panels(Value packed, int64_t rows) {
  const Value by_column = ops::transpose(packed, {0, 1, 3, 2});
  const Value padded = ops::reshape(by_column, {packed.dim(1) * packed.dim(3), packed.dim(2)});
  return ops::slice_axis(padded, 0, 0, 1, rows);
}

/// By the id of a table, the matmul whose weights are its transpose.
std::map<size_t, const Node*> find_tied(const Graph& graph, const Backend& backend) {
  std::map<size_t, const Node*> tied;
  for (const Node& gather : graph.nodes()) {
    const Value table = gather.is(prim::gather) ? gather.operands[0] : Value();
    if (!table || !table->is(prim::constant) || table.rank() != 2) continue;
    const Constant transposed = table->constant.transposed({1, 0});
    for (const Node& node : graph.nodes()) {
      if (node.is(prim::matmul) && node.operands[1]->constant.is_same_as(transposed) &&
          can_pack(node, backend) && backend.panel_shape(node).kr == 1)
        tied[table->id] = &node;
    }
  }
  return tied;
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
  const auto panels_of = [&](Graph& out, const Node& gemm) {
    const Value weights = gemm.operands[1];
    const int64_t groups = gemm.is(prim::conv) ? gemm.as<attr::Conv>().groups : 1;
    const auto [width, kr] = backend.panel_shape(gemm);
    Value& packed = made[{weights->id, groups, width, kr}];
    if (!packed) packed = out.constant(weights->constant.packed(groups, width, kr));
    return packed;
  };
  const std::map<size_t, const Node*> tied = find_tied(graph, backend);
  return rewrite(graph, [&](Graph& out, const Node& node, Values operands) -> Value {
    if (node.is(prim::gather) && tied.contains(node.operands[0]->id)) {
      operands[0] = view_of_panels(panels_of(out, *tied.at(node.operands[0]->id)),
                                   operands[0].dim(0).value());
      return out.copy(node, operands);
    }
    if (!can_pack(node, backend)) return {};
    const Value weights = operands[1];
    operands[1] = panels_of(out, node);
    const bool is_conv = node.is(prim::conv);
    const int64_t kr = backend.panel_shape(node).kr;
    const attr::Packing packing{weights.dim(-1).value(),
                                kr == 1 ? std::nullopt : std::optional(kr)};
    return out.add(*node.primitive, operands,
                   is_conv ? with_packing<attr::Conv>(node, packing)
                           : with_packing<attr::Matmul>(node, packing));
  });
}

}  // namespace trivet
