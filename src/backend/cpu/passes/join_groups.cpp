#include "backend/cpu/passes/join_groups.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"

namespace trivet::cpu {

int64_t groups_to_join(int64_t groups, int64_t columns, const Cpu& target) {
  int64_t factor = std::max<int64_t>(target.lanes() / (columns / groups), 1);
  while (groups % factor != 0) --factor;
  return factor;
}

Constant joined_weights(const Constant& weights, int64_t groups, int64_t factor) {
  std::vector<int64_t> shape = weights.shape();
  const int64_t depth = shape.end()[-2];
  const int64_t width = weights.bytes() / (weights.size() / shape.back()) / groups;  // In bytes.
  shape.end()[-2] *= factor;
  return {weights.dtype(), shape, [=](std::byte* to) {
            const Tensor old = weights.load();
            std::fill_n(to, weights.bytes() * factor, std::byte());
            for (int64_t i = 0; i < weights.bytes() / width; ++i) {
              const int64_t row = i / groups;
              const int64_t group = i % groups;
              const int64_t new_row = (row / depth * factor + group % factor) * depth + row % depth;
              std::copy_n(static_cast<const std::byte*>(old.data()) + i * width, width,
                          to + (new_row * groups + group) * width);
            }
          }};
}

Graph join_groups(const Graph& graph, const Cpu& target) {
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!node.is(prim::conv) || !is_gemm(node)) return {};
    attr::Conv conv = node.as<attr::Conv>();
    const Value weights = operands[1];
    const bool can_hold_zeros =
        operands.size() == 2 && (weights.dtype() == DType::F32 || weights.dtype() == DType::I8);
    if (!weights->is(prim::constant) || node.definition->type.dtype != DType::F32 ||
        !can_hold_zeros || weights->constant.size() == 0)
      return {};
    const int64_t groups = conv.groups;
    const int64_t factor = groups_to_join(groups, weights.dim(-1).value(), target);
    if (factor == 1) return {};
    conv.groups = groups / factor;
    conv.joined = factor;
    return out.add(prim::conv,
                   {operands[0], out.constant(joined_weights(weights->constant, groups, factor))},
                   std::move(conv));
  });
}

}  // namespace trivet::cpu
