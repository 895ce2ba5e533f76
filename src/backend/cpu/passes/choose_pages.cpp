#include "backend/cpu/passes/choose_pages.h"

#include <algorithm>

#include "backend/cpu/gemm/blocking.h"
#include "ir/expr/shape.h"
#include "ir/primitives/attention.h"
#include "passes/analysis/attention_parts.h"

namespace trivet::cpu {

std::map<size_t, PageShape> choose_pages(const Graph& graph) {
  std::map<size_t, PageShape> pages;
  const auto ask = [&](Value x, int64_t keys_axis, int64_t strip) {
    const Dims seen = variables(x.shape());
    const auto [stored, index] = stored_element(x, seen);
    const int64_t axis = std::ranges::find(index, seen.end()[keys_axis]) - index.begin();
    if (axis < stored.rank()) pages.emplace(stored->id, PageShape{axis, keys_per_segment, strip});
  };
  for (const Node& node : graph.nodes()) {
    if (!node.is(prim::attention)) continue;
    ask(node.operands[1], -2, 1);
    if (const Value first = matmul_behind(node.operands[0]))
      ask(first->operands[1], -1, keys_per_strip);
  }
  return pages;
}

}  // namespace trivet::cpu
