#include "backend/cpu/passes/keep_maxima.h"

#include <algorithm>

#include "ir/expr/shape.h"
#include "ir/primitives/ordering.h"
#include "ir/primitives/primitives.h"

namespace trivet::cpu {
namespace {

bool is_integer_maximum(Value x) { return x->is(prim::reduce(Op::Max)) && is_integer(x.dtype()); }

bool shows_each_element(Value x) { return x->role == Role::View && x->definition->inverse; }

/// Whether a kernel stores each element of `x`, and nothing else in its place before.
bool is_stored_once(Value x, const Materialised& materialised) {
  if (!materialised.contains(x->id) || materialised.at(x->id).is_running_maximum) return false;
  return !is_in_place(*x) && std::ranges::none_of(members_of(x, materialised), [&](Value y) {
    return (y == x || !materialised.contains(y->id)) && works_in_its_result(*y);
  });
}

}  // namespace

void keep_maxima(const Graph& graph, Materialised& materialised) {
  const std::vector<int> uses = count_uses(graph);
  const std::vector<bool> is_pinned = find_pinned(graph);
  const auto is_private = [&](Value x) { return uses[x->id] == 1 && !is_pinned[x->id]; };
  for (const Node& node : graph.nodes()) {
    const Value most(&node);
    if (!is_integer_maximum(most) || product(most.shape()) != 1) continue;
    Values steps{most->operands[0]};
    while (is_integer_maximum(steps.back()) || shows_each_element(steps.back()))
      steps.push_back(steps.back()->operands[0]);
    if (!steps.back()->is(prim::bitcast(most.dtype())) || !std::ranges::all_of(steps, is_private))
      continue;
    Value x = steps.back()->operands[0];
    while (!materialised.contains(x->id) && shows_each_element(x)) x = x->operands[0];
    if (!is_stored_once(x, materialised)) continue;
    for (const Value step : steps) materialised.erase(step->id);
    materialised[most->id] = {.shape = most.shape(), .is_running_maximum = true};
  }
}

}  // namespace trivet::cpu
