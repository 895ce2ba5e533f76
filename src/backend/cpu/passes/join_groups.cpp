#include "backend/cpu/passes/join_groups.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"

namespace trivet::cpu {
namespace {

/// The weights for groups that are `factor` of the old ones each, with zeros between those.
Constant joined_weights(const Constant& weights, int64_t groups, int64_t factor) {
  std::vector<int64_t> shape = weights.shape();
  const int64_t depth = shape.end()[-2];
  const int64_t columns = shape.back();
  shape.end()[-2] *= factor;
  return {DType::F32, shape, [=](std::byte* destination) {
            const Tensor old = weights.load();
            auto* to = reinterpret_cast<float*>(destination);
            std::fill_n(to, old.size() * factor, 0.0F);
            for (int64_t i = 0; const float weight : old.values<float>()) {
              const int64_t row = i / columns;
              const int64_t column = i++ % columns;
              const int64_t member = column / (columns / groups) % factor;
              to[((row / depth * factor + member) * depth + row % depth) * columns + column] =
                  weight;
            }
          }};
}

}  // namespace

Graph join_groups(const Graph& graph, const Cpu& target) {
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!node.is(prim::conv) || !is_gemm(node)) return {};
    attr::Conv conv = node.as<attr::Conv>();
    const Value weights = operands[1];
    if (!weights->is(prim::constant) || weights.dtype() != DType::F32 ||
        weights->constant.size() == 0)
      return {};
    const int64_t groups = conv.groups;
    int64_t factor = target.lanes() / (weights.dim(-1).value() / groups);
    while (factor > 1 && groups % factor != 0) --factor;
    if (factor <= 1) return {};
    conv.groups = groups / factor;
    conv.joined = factor;
    return out.add(prim::conv,
                   {operands[0], out.constant(joined_weights(weights->constant, groups, factor))},
                   std::move(conv));
  });
}

}  // namespace trivet::cpu
