#include "backend/cpu/passes/lower_integer_matmuls.h"

#include <algorithm>

#include "backend/cpu/gemm/microkernel.h"
#include "backend/cpu/passes/order_steps.h"
#include "backend/cpu/passes/recode.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/ordered_matmul.h"
#include "ir/reference/known.h"
#include "passes/analysis/quantised_weights.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

/// The second operand, as a microkernel takes it.
struct Columns {
  const MicrokernelType* microkernel = nullptr;
  Value codes;  ///< In int8, and with K in whole steps.
  Value sums;   ///< Of those, by column.
  // If there is an order, the codes are packed for an `ordered_matmul`.
  Value order;
  int64_t streak = 1;
};

Columns constant_columns(Graph& out, const QuantisedWeights& weights, const Cpu& target) {
  const int64_t shift = code_shift(weights.codes.dtype(), DType::I8);
  const auto codes = [&](int64_t depth) { return recoded(weights.codes, DType::I8, shift, depth); };
  const auto in_steps = [&](const MicrokernelType& type) {
    return codes(round_up(weights.depth(), type.kr));
  };
  const Value sums = ops::constant(out, column_sums(codes(weights.depth()).load()));
  if (const MicrokernelType& best = integer_microkernel_for(target, true); best.has_streaks) {
    const int64_t width = best_microkernel(target, best, weights.columns()).nr();
    if (const std::optional<OrderedWeights> ordered = order_steps(in_steps(best), width)) {
      const Value panels = out.constant(ordered->panels);
      return {&best, panels, sums, out.constant(ordered->order), ordered->streak};
    }
  }
  const MicrokernelType& type = integer_microkernel_for(target, false);
  return {&type, out.constant(in_steps(type)), sums};
}

Columns computed_columns(Value codes, const Cpu& target) {
  const MicrokernelType& type = integer_microkernel_for(target, false);
  codes = recoded(codes, DType::I8);
  const Value sums = ops::reduce(Op::Add, ops::cast(codes, DType::I32), {-2});
  return {&type, padded(codes, -2, ceil_div(codes.dim(-2), type.kr) * type.kr), sums};
}

Value multiply(Value rows, const Columns& columns) {
  Graph& graph = rows.graph();
  const int64_t kr = columns.microkernel->kr;
  rows = padded(rows, -1, ceil_div(rows.dim(-1), kr) * kr);
  if (!columns.order)
    return graph.add(prim::matmul, {rows, columns.codes}, attr::Matmul{.widening = true});
  return graph.add(prim::ordered_matmul, {rows, columns.codes, columns.order},
                   attr::OrderedMatmul{{columns.sums.dim(-1).value(), kr}, columns.streak});
}

Value centred_sums(const Quantised& a, const Quantised& w, const Columns& columns) {
  const DType type = columns.microkernel->a;
  const Value rows = recoded(a.codes, type);
  const bool has_weight_zeros = !ops::is_all_zero(shifted_zero(w.zero, DType::I8));
  const Value row_sums = ops::reduce(Op::Add, ops::cast(rows, DType::I32), {-1});
  Value sums = multiply(rows, columns);
  if (!ops::is_all_zero(shifted_zero(a.zero, type))) {
    sums = sums - in_epilogue(sums, {a.zero, columns.sums},
                              [&](const Values& x) { return shifted_zero(x[0], type) * x[1]; });
  }
  if (!has_weight_zeros) return sums;
  const Value depth = ops::cast(ops::sizes(rows.graph(), {rows.dim(-1)}, {}), DType::I32);
  const Value zeros =
      in_epilogue(sums, {w.zero}, [](const Values& x) { return shifted_zero(x[0], DType::I8); });
  return sums - zeros * in_epilogue(sums, {row_sums, a.zero, depth}, [&](const Values& x) {
                  return x[0] - shifted_zero(x[1], type) * x[2];
                });
}

bool suits(const Quantised& a, const Quantised& w, const std::optional<QuantisedWeights>& weights) {
  if (!a.is_uniform_along(-1) || !w.is_uniform_along(-2)) return false;
  if (!w.scale) return true;
  return weights && weights->takes_codes() && !a.rounded && is_integer(a.zero.dtype());
}

}  // namespace

Graph lower_integer_matmuls(const Graph& graph, const Cpu& target) {
  std::map<size_t, Columns> made;  // Layers that share weights share these too.
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    const auto is_quantised = [](Value x) { return x->is(prim::dequantise); };
    if (!node.is(prim::matmul) || !std::ranges::all_of(operands, is_quantised)) return {};
    const Quantised a = Quantised::of(*operands[0]);
    const Quantised w = Quantised::of(*operands[1]);
    const std::optional<QuantisedWeights> weights = QuantisedWeights::of(w);
    if (!suits(a, w, weights)) return {};
    Columns& columns = made[operands[1]->id];
    if (!columns.codes)
      columns =
          weights ? constant_columns(out, *weights, target) : computed_columns(w.codes, target);
    const Value sums = centred_sums(a, w, columns);
    if (!w.scale) return sums;
    const Value products = ops::cast(sums, DType::F32);
    return products * in_epilogue(sums, {a.scale, w.scale}, [](const Values& x) {
             const Value by_row = ops::upcast(x[0]);
             return by_row * ops::upcast(x[1]);
           });
  });
}

}  // namespace trivet::cpu
