#include "backend/cpu/passes/keep_weights_narrow.h"

#include "backend/cpu/passes/recode.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/quantised.h"
#include "ir/reference/known.h"
#include "passes/analysis/lazy_constants.h"

namespace trivet::cpu {
namespace {

Constant as_int8(const Constant& codes) {
  const int64_t columns = codes.shape().back();
  const int64_t depth = codes.size() / columns;
  return recoded(codes.reshaped({depth, columns}), DType::I8, code_shift(codes.dtype(), DType::I8),
                 depth)
      .reshaped(codes.shape());
}

}  // namespace

Graph keep_weights_narrow(const Graph& graph) {
  std::map<size_t, Value> made;  // Layers that share weights go on sharing them.
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!node.is(prim::conv) || !operands[1]->is(prim::dequantise)) return {};
    const Quantised weights = Quantised::of(*operands[1]);
    Value& codes = made[weights.codes->id];
    if (!codes) codes = out.constant(as_int8(as_constant(weights.codes).value()));
    Values all{operands[0], codes};
    if (const Value zero = shifted_zero(weights.zero, DType::I8); !ops::is_all_zero(zero)) {
      const Value row = ops::reshape(ops::cast(zero, DType::F32), {zero.dim(-1)});
      const Value zeros = ops::broadcast_to(row, {codes.dim(-1)});
      const std::optional<Tensor> known = ops::known_value(zeros);
      all.push_back(known ? ops::constant(out, *known) : zeros);
    }
    const Value sums = out.copy(node, all);
    return sums * weights.scale;
  });
}

}  // namespace trivet::cpu
