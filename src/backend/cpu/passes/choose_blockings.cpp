#include "backend/cpu/passes/choose_blockings.h"

#include <algorithm>
#include <set>

#include "backend/cpu/gemm/microkernel.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/patterns.h"
#include "schedule/materialise.h"

namespace trivet::cpu {
namespace {

/// With fewer, the rows are not read often enough, or far enough, to repay their longer addresses.
constexpr int64_t least_depth = 256;
constexpr int64_t least_columns = 256;

/// Whether the group's kernel would still store whole vectors, in blocks of this many columns.
bool writes_vectors(const Group& group, int64_t columns) {
  const auto cuts_rows = [](const Node& node) {
    return node.is(prim::concat) || node.is(prim::pad) ||
           (node.role == Role::Anchor && (node.is(prim::conv) || !is_gemm(node)));
  };
  if (group.index.empty() || std::ranges::any_of(group.body.nodes(), cuts_rows)) return false;
  const Dim start = group.result_index.back() - group.index.back();
  return group.result.dim(-1) % columns == 0 && group.domain.back() % interleaved_run == 0 &&
         !depends_on(start, group.index.back()) && start % interleaved_run == 0;
}

/// A microkernel that finds its rows interleaved reads one stream, and not one for each row. That
/// matters most where another thread shares the core. A wider one reads its rows too seldom to
/// notice.
std::optional<Blocking> blocking_for_tiles(const Node& matmul, const Cpu& target) {
  if (!matmul.is(prim::matmul) || !has_packed_weights(matmul)) return std::nullopt;
  const Value rows = matmul.operands[0];
  const Microkernel microkernel = choose_microkernel(target, matmul);
  if (microkernel.vectors > 2 || !microkernel.takes_interleaved_rows()) return std::nullopt;
  const bool pays = proves_le(least_depth, rows.dim(-1)) && rows.dim(-1).is_constant() &&
                    proves_le(least_columns, matmul.definition->type.shape.back()) &&
                    !proves_le(product(part(rows.shape(), 0, -1)), microkernel.mr);
  return pays ? std::optional(Blocking{microkernel.mr, interleaved_run}) : std::nullopt;
}

class Chooser {
 public:
  explicit Chooser(const std::vector<Group>& groups) {
    for (const Group& group : groups) producers_[group.result->id] = &group;
  }

  void serve_tiles(const Graph& graph, const Cpu& target) {
    std::set<size_t> read_across_rows;
    for (const Node& node : graph.nodes()) {
      if (node.operands.empty()) continue;
      Value x = node.operands[0];
      while (!producers_.contains(x->id) && x->is(prim::reshape) && shows_whole_rows(*x))
        x = x->operands[0];
      if (node.role == Role::View ? !shows_whole_rows(node) : node.is(prim::conv))
        read_across_rows.insert(x->id);
      if (const std::optional<Blocking> blocking = blocking_for_tiles(node, target))
        offer(x, *blocking);
    }
    for (const size_t id : read_across_rows) chosen.erase(id);
  }

  /// Heads that would lie side by side in each row lie one after another instead, so that attention
  /// reads each as one stream.
  void serve_attention(const Group& group) {
    if (group.kind != GroupKind::Attention) return;
    const Value mixed = group.nodes_of(Role::Anchor).back();
    const Dim& width = mixed.dim(-1);
    if (!width.is_constant() || width == 0 || width % interleaved_run != 0) return;
    Value values = main_operand(mixed->operands[1]);
    while (views_operand(*values)) values = values->operands[0];
    for (size_t i = 0; i < group.inputs.size(); ++i) {
      const Value x = group.inputs[i];
      if (group.body.inputs()[i].value == values && x.rank() >= 2 && x.dim(-1) != width)
        offer(x, {product(part(x.shape(), 0, -1)), width.value()});
    }
  }

  std::map<size_t, Blocking> chosen;

 private:
  void offer(Value x, const Blocking& blocking) {
    const auto producer = producers_.find(x->id);
    if (producer != producers_.end() && writes_vectors(*producer->second, blocking.columns))
      chosen.emplace(x->id, blocking);
  }

  std::map<size_t, const Group*> producers_;
};

}  // namespace

std::map<size_t, Blocking> choose_blockings(const Graph& graph, const std::vector<Group>& groups,
                                            const Cpu& target) {
  Chooser chooser(groups);
  chooser.serve_tiles(graph, target);
  for (const Group& group : groups) chooser.serve_attention(group);
  const std::vector<bool> pinned = find_pinned(graph);
  std::erase_if(chooser.chosen, [&](const auto& entry) { return pinned[entry.first]; });
  return std::move(chooser.chosen);
}

}  // namespace trivet::cpu
