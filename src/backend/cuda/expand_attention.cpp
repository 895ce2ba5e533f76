#include "backend/cuda/expand_attention.h"

#include <cmath>
#include <utility>

#include "ir/graph/rewrite.h"
#include "ir/primitives/attention.h"

namespace trivet::cuda {
namespace {

/// The masks of ragged attention take some launches, and are the same in many layers.
class RaggedMasks {
 public:
  /// The scores and the values, with all hidden that is not seen.
  Values apply(const Values& operands) {
    const Masks& masks = find(operands);
    const auto unless = [](Value mask, Value x, double otherwise) {
      return ops::apply(Op::Select, {mask, x, ops::scalar_like(x, otherwise)});
    };
    return {unless(masks.scores, operands[0], -INFINITY), unless(masks.values, operands[1], 0)};
  }

 private:
  struct Masks {
    Values ranges;
    Value scores;
    Value values;  ///< Those that no query sees may be NaN, which no weight of 0 hides.
  };

  const Masks& find(const Values& operands) {
    const Values ranges(operands.begin() + 2, operands.end());
    const Dim& keys = operands[0].dim(-1);
    for (const Masks& masks : known_) {
      if (masks.ranges == ranges && masks.scores.dim(-1) == keys) return masks;
    }
    const Value seen = ops::ragged_mask(operands);
    const Value readers = ops::reduce(Op::Add, ops::cast(seen, DType::I32), {0});
    known_.push_back({ranges, seen, ops::reshape(ops::cast(readers, DType::Bool), {keys, 1})});
    return known_.back();
  }

  std::vector<Masks> known_;
};

}  // namespace

Graph expand_attention(const Graph& graph) {
  RaggedMasks masks;
  return rewrite(graph, [&](Graph& /*out*/, const Node& node, const Values& operands) {
    if (!node.is(prim::attention)) return Value();
    attr::Attention form = node.as<attr::Attention>();
    const bool is_ragged = std::exchange(form.ragged, false);
    return ops::expanded_attention(is_ragged ? masks.apply(operands) : operands, form);
  });
}

}  // namespace trivet::cuda
