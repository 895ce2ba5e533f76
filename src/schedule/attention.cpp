#include "schedule/attention.h"

#include <algorithm>
#include <set>

#include "ir/primitives/attention.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/attention_parts.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

/// Each head and each layer computes a mask again, so it must cost little beside the softmax.
constexpr int max_mask_operations = 8;

/// How many the second operand of a matmul or an attention has.
Dim matrices_of(Value x) { return product(part(x->operands[1].shape(), 0, -2)); }

/// Whether each row of the node's result is made from the same row of its operands.
bool stays_in_its_row(Value x) {
  if (x->role == Role::Elementwise) return true;
  const Dims& from = x->operands[0].shape();
  if (x.rank() == 0 || from.empty()) return false;
  if (x->is(prim::reshape)) return x.dim(-1) == from.back();
  if (x->role == Role::Reduction) return x->as<attr::Axes>().axes == ops::Axes{x.rank() - 1};
  return x->is(prim::broadcast) && part(x.shape(), 0, -1) == part(from, 0, -1);
}

class Chainer {
 public:
  Chainer(const Graph& graph, const ScheduleRules& rules, Materialised& materialised)
      : rules_(rules),
        materialised_(materialised),
        uses_(count_uses(graph)),
        is_pinned_(find_pinned(graph)) {}

  /// The scores' group has the matmul, and the model's arithmetic as its epilogue.
  void try_scores(Value attention) {
    const Value scores = attention->operands[0];
    if (!materialised_.contains(scores->id) || uses_[scores->id] != 1 || is_pinned_[scores->id])
      return;
    const Values members = members_of(scores, materialised_);
    const auto is_own_anchor = [&](Value x) {
      return x->role == Role::Anchor && (x == scores || !materialised_.contains(x->id));
    };
    const auto first = std::ranges::find_if(members, is_own_anchor);
    if (first == members.end() || !is_matmul_by_head(*first) || first->dim(-1) != scores.dim(-1) ||
        matrices_of(*first) != matrices_of(attention) || flows_by_rows(*first, members) != 0)
      return;
    materialised_.erase(scores->id);
    if (!rules_.attention_can_gather()) materialise_gathers(members);
    for (const Value x : {(*first)->operands[0], (*first)->operands[1], attention->operands[1]})
      round_while_packing(x);
  }

  void try_chain(Value second) {
    if (!is_matmul_by_head(second)) return;
    const Value weights = second->operands[0];
    if (!materialised_.contains(weights->id) || uses_[weights->id] != 1 || weights.dim(-1) == 1)
      return;
    const Values members = members_of(weights, materialised_);
    for (const Value first : members) {
      if (!gives_scores(first, weights) || flows_by_rows(first, members) < 1) continue;
      materialised_.erase(first->id);
      materialised_.erase(weights->id);
      seconds_.insert(second->id);
      if (!rules_.attention_can_gather()) materialise_gathers(members);
      for (const Value x : {first->operands[0], first->operands[1], second->operands[1]})
        round_while_packing(x);
      return;
    }
  }

 private:
  /// Rounding to codes and centring those is not worth a pass over memory.
  void round_while_packing(Value x) {
    if (!materialised_.contains(x->id) || !x->is(prim::cast(DType::F32)) || uses_[x->id] != 1 ||
        !is_integer(x->operands[0].dtype()))
      return;
    const auto is_simple = [&](Value y) {
      return (y != x && materialised_.contains(y->id)) || y->role == Role::Leaf ||
             y->role == Role::View || is_cheap_elementwise(*y) || elementwise_op(*y) == Op::Div;
    };
    if (std::ranges::all_of(members_of(x, materialised_), is_simple)) materialised_.erase(x->id);
  }

  void materialise_gathers(const Values& members) {
    for (const Value x : members) {
      if (x->is(prim::gather)) materialised_.emplace(x->id, Domain{x.shape()});
    }
  }

  bool gives_scores(Value first, Value weights) const {
    return first != weights && materialised_.contains(first->id) && is_matmul_by_head(first) &&
           !seconds_.contains(first->id) && part(first.shape(), -2) == part(weights.shape(), -2) &&
           product(first.shape()) == product(weights.shape());
  }

  /// Whether only `members` use `scores`, row by row, and all their reductions are of those rows.
  /// If so, it gives the number of those.
  std::optional<int> flows_by_rows(Value scores, const Values& members) const {
    std::set<size_t> reached{scores->id};
    int reductions = 0;
    for (const Value x : members) {
      if (x != members.back() && materialised_.contains(x->id)) continue;
      const auto is_reached = [&](Value operand) { return reached.contains(operand->id); };
      if (x == scores) continue;
      if (std::ranges::none_of(x->operands, is_reached)) {
        if (x->role == Role::Reduction || x->role == Role::Anchor) return std::nullopt;
        continue;
      }
      if (!stays_in_its_row(x)) return std::nullopt;
      reached.insert(x->id);
      reductions += x->role == Role::Reduction && x->operands[0].dim(-1) == scores.dim(-1);
    }
    return is_private(reached, members) ? std::optional(reductions) : std::nullopt;
  }

  /// A view can belong to several groups, and the others would miss the scores behind it.
  bool is_private(const std::set<size_t>& reached, const Values& members) const {
    std::map<size_t, int> inner_uses;
    for (const Value x : members) {
      if (!reached.contains(x->id)) continue;
      for (const Value operand : x->operands) ++inner_uses[operand->id];
    }
    return std::ranges::all_of(reached, [&](size_t id) {
      return id == members.back()->id || inner_uses[id] == uses_[id];
    });
  }

  const ScheduleRules& rules_;
  Materialised& materialised_;
  std::vector<int> uses_;
  std::vector<bool> is_pinned_;
  std::set<size_t> seconds_;
};

/// Whether `x` is a broadcast that stretches one of its last two axes.
bool is_spread(Value x) {
  if (!x->is(prim::broadcast) || x.rank() < 2) return false;
  const Dims from = join({1, 1}, x->operands[0].shape());
  return part(from, -2) != part(x.shape(), -2);
}

}  // namespace

void chain_attention(const Graph& graph, const ScheduleRules& rules, Materialised& materialised) {
  Chainer chainer(graph, rules, materialised);
  for (const Node& node : graph.nodes()) {
    if (node.is(prim::attention)) chainer.try_scores(Value(&node));
    if (node.is(prim::matmul)) chainer.try_chain(Value(&node));
  }
}

std::vector<bool> find_masks(const Graph& graph) {
  constexpr int too_many = max_mask_operations + 1;
  std::vector<int> operations(graph.nodes().size(), too_many);
  std::vector<bool> masks(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    if (is_spread(Value(&node))) {
      operations[node.id] = 0;
    } else if (node.is(prim::broadcast) || node.is(prim::reshape)) {
      operations[node.id] = operations[node.operands[0]->id];
    } else if (is_cheap_elementwise(node)) {
      int total = 1;
      for (const Value operand : node.operands) total += operations[operand->id];
      operations[node.id] = std::min(total, too_many);
      masks[node.id] = total < too_many;
    }
  }
  return masks;
}

}  // namespace trivet
