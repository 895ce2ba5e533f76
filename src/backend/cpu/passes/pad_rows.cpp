#include "backend/cpu/passes/pad_rows.h"

#include <ranges>

#include "passes/analysis/patterns.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

/// Rows that lie a multiple of this many bytes apart fall into the same few sets of a cache.
constexpr int64_t aliasing_stride = 2048;

/// The values whose rows must follow each other without a gap, by id: those that the caller or
/// control flow sees, and those that some view reads across the ends of rows.
std::vector<bool> must_be_dense(const Graph& graph) {
  std::vector<bool> dense = find_escaping(graph);
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.role == Role::Leaf) dense[node.id] = true;
    if (!views_operand(node)) continue;
    if (dense[node.id] || (node.is(prim::reshape) && !shows_whole_rows(node)))
      dense[node.operands[0]->id] = true;
  }
  return dense;
}

}  // namespace

std::map<size_t, int64_t> pad_rows(const Graph& graph) {
  const std::vector<bool> dense = must_be_dense(graph);
  std::map<size_t, int64_t> padding;
  for (const Node& node : graph.nodes()) {
    const Value x(&node);
    const auto element = static_cast<int64_t>(size_of(x.dtype()));
    if (!dense[node.id] && x.rank() >= 2 && x.dim(-1) * element % aliasing_stride == 0)
      padding[node.id] = cache_line / element;
  }
  return padding;
}

}  // namespace trivet::cpu
