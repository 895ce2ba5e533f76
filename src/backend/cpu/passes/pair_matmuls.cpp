#include "backend/cpu/passes/pair_matmuls.h"

#include <algorithm>

#include "ir/primitives/block_matmul.h"

namespace trivet::cpu {
namespace {

bool are_alike(Value a, Value b) {
  const auto& first = a->as<attr::BlockMatmul>();
  const auto& second = b->as<attr::BlockMatmul>();
  return a->operands[0] == b->operands[0] && first.format == second.format &&
         first.columns == second.columns && first.row_block == second.row_block;
}

class Pairer {
 public:
  Pairer(const Graph& graph, Materialised& materialised)
      : materialised_(materialised), uses_(count_uses(graph)), is_pinned_(find_pinned(graph)) {}

  void try_pair(Value root) {
    const Value second = lone_matmul(root);
    for (const Value x : second ? members_of(root, materialised_) : Values()) {
      if (x == root || !materialised_.contains(x->id) || is_pinned_[x->id]) continue;
      const Value first = lone_matmul(x);
      if (!first || !are_alike(first, second) || !flows_by_elements(x, root)) continue;
      materialised_.erase(x->id);
      return;
    }
  }

 private:
  /// The nodes that the group of `root` computes.
  Values computed_by(Value root) const {
    Values members = members_of(root, materialised_);
    std::erase_if(members, [&](Value x) { return x != root && materialised_.contains(x->id); });
    return members;
  }

  /// Whether only the group of `root` uses `x`, and only element by element.
  bool flows_by_elements(Value x, Value root) const {
    std::map<size_t, int> uses_left{{x->id, uses_[x->id]}};
    for (const Value node : computed_by(root)) {
      for (const Value operand : node->operands) {
        if (!uses_left.contains(operand->id)) continue;
        if (node->role != Role::Elementwise) return false;
        --uses_left[operand->id];
        uses_left.emplace(node->id, uses_[node->id]);
      }
    }
    uses_left.erase(root->id);
    return std::ranges::all_of(uses_left, [](const auto& entry) { return entry.second == 0; });
  }

  /// The group's only anchor, if that rounds its rows, and the rest is elementwise.
  Value lone_matmul(Value root) const {
    Values anchors = computed_by(root);
    std::erase_if(anchors, [](Value x) { return x->role != Role::Anchor; });
    const bool suits =
        anchors.size() == 1 && rounds_rows(*anchors[0]) && flows_by_elements(anchors[0], root);
    return suits ? anchors[0] : Value();
  }

  Materialised& materialised_;
  std::vector<int> uses_;
  std::vector<bool> is_pinned_;
};

}  // namespace

void pair_matmuls(const Graph& graph, Materialised& materialised) {
  if (std::ranges::none_of(graph.nodes(), rounds_rows)) return;
  Pairer pairer(graph, materialised);
  for (const Node& node : graph.nodes()) {
    if (node.role == Role::Elementwise && materialised.contains(node.id))
      pairer.try_pair(Value(&node));
  }
}

}  // namespace trivet::cpu
