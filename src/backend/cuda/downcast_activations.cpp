// A value is rounded where it is computed, so that the cast ends its producer's epilogue and it is
// stored once, in 16 bits. Views, pads and concats then move the rounded value, and any other user
// upcasts it again as it loads.
#include "backend/cuda/downcast_activations.h"

#include <algorithm>
#include <ranges>

#include "ir/graph/rewrite.h"
#include "ir/primitives/attention.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/overflows.h"
#include "passes/analysis/patterns.h"

namespace trivet::cuda {
namespace {

enum class Need : uint8_t {
  None,
  Storage,  ///< A window reads it many times, and gains if it is stored in 16 bits.
  Operand,  ///< Tensor cores multiply it.
};

bool only_moves(const Node& node) {
  return views_operand(node) || node.is(prim::concat) || node.is(prim::pad);
}

Need need_of(const Node& node, size_t operand) {
  if (node.role != Role::Anchor || node.definition->type.dtype != DType::F32) return Need::None;
  if (is_gemm(node) || (node.is(prim::attention) && operand == 1)) return Need::Operand;
  // A pool that adds is left alone: it also sums the squares of a norm, which would overflow.
  const bool is_window = node.is(prim::conv) || node.is(prim::pool(Op::Max));
  return is_window && operand == 0 ? Need::Storage : Need::None;
}

std::vector<Need> find_needs(const Graph& graph) {
  std::vector<Need> needs(graph.nodes().size());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      Need& need = needs[node.operands[i]->id];
      need = std::max(need, only_moves(node) ? needs[node.id] : need_of(node, i));
    }
  }
  return needs;
}

class ActivationDowncaster {
 public:
  ActivationDowncaster(const Graph& graph, std::optional<DType> half)
      : half_(half),
        needs_(find_needs(graph)),
        escapes_(find_escaping(graph)),
        downcast_(graph.nodes().size()) {}

  Value operator()(Graph& out, const Node& node, Values operands) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const size_t id = node.operands[i]->id;
      // The rule does not see inputs, so the first user rounds them.
      if (operands[i]->is(prim::input) && !downcast_[id].value)
        downcast_[id] = round(id, operands[i]);
      const Downcast& downcast = downcast_[id];
      if (downcast.value && need_of(node, i) != Need::None) {
        operands[i] = downcast.value;
      } else if (downcast.replaces && !node.is_control()) {
        operands[i] = ops::upcast(downcast.value);  // One for each user, so that none is stored.
      }
    }
    const Value result = out.copy(node, operands);
    if (node.is(prim::cast(DType::F32)) && is_half(operands[0].dtype())) {
      downcast_[node.id] = {operands[0], !escapes_[node.id]};
    } else {
      downcast_[node.id] = only_moves(node) ? move(out, node) : round(node.id, result);
    }
    return result;
  }

 private:
  /// The 16-bit form of a float32 value.
  struct Downcast {
    Value value;
    bool replaces = false;  ///< The float32 one need not be stored.
  };

  Downcast round(size_t id, Value x) const {
    if (!half_ || x.dtype() != DType::F32 || needs_[id] == Need::None) return {};
    const bool replaces = x->role != Role::Leaf && !escapes_[id];
    if (!replaces && needs_[id] != Need::Operand) return {};
    if (!x->is(prim::constant)) return {ops::cast(x, *half_), replaces};
    if (overflows(x->constant, *half_)) return {};
    return {x.graph().constant(x->constant.cast(*half_))};
  }

  Downcast move(Graph& out, const Node& node) const {
    Values parts;
    bool replaces = false;
    for (const Value operand : node.operands) {
      const Downcast& part = downcast_[operand->id];
      if (!part.value || (!parts.empty() && part.value.dtype() != parts[0].dtype())) return {};
      parts.push_back(part.value);
      replaces |= part.replaces;
    }
    return {out.copy(node, parts), replaces && !escapes_[node.id]};
  }

  std::optional<DType> half_;
  std::vector<Need> needs_;
  std::vector<bool> escapes_;
  std::vector<Downcast> downcast_;  ///< By the id of the old node.
};

}  // namespace

Graph downcast_activations(const Graph& graph, std::optional<DType> half) {
  return rewrite(graph, ActivationDowncaster(graph, half));
}

}  // namespace trivet::cuda
