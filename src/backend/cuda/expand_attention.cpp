#include "backend/cuda/expand_attention.h"

#include <cmath>
#include <utility>

#include "ir/graph/rewrite.h"
#include "ir/primitives/attention.h"

namespace trivet::cuda {
namespace {

Value unless(Value mask, Value x, double otherwise) {
  return ops::apply(Op::Select, {mask, x, ops::scalar_like(x, otherwise)});
}

/// Adds to each score the sum of its key's row of `terms`, which are shaped as the values are.
Value plus_by_key(Value scores, Value terms) {
  const Dims groups = part(terms.shape(), 0, -2);
  const Dim rows = heads_per_group(scores.dim(-3), groups.back()) * scores.dim(-2);
  const Value sums =
      ops::reshape(ops::reduce(Op::Add, terms, {-1}), join(groups, {1, scores.dim(-1)}));
  return ops::reshape(ops::reshape(scores, join(groups, {rows, scores.dim(-1)})) + sums,
                      scores.shape());
}

/// The masks of ragged attention take some launches, and are the same in many layers.
class RaggedMasks {
 public:
  /// The scores and the values, with all hidden that is not seen. No weight of 0 hides a value that
  /// is not finite, so its key's scores become NaN instead, which reaches only those who see it.
  Values apply(const Values& operands) {
    const Masks& masks = find(operands);
    const Value values = operands[1];
    const Value nothing = values * 0.0;  // It is NaN where they are not finite.
    const Value is_kept =
        ops::apply(Op::And, {masks.values, ops::apply(Op::Equal, {nothing, nothing})});
    return {unless(masks.scores, plus_by_key(operands[0], nothing), -INFINITY),
            unless(is_kept, values, 0)};
  }

 private:
  struct Masks {
    Values ranges;
    Value scores;
    Value values;  ///< Whether any query sees them.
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
