#include "passes/canonicalize/absorb_scales.h"

#include "ir/graph/rewrite.h"
#include "passes/analysis/lazy_constants.h"
#include "passes/analysis/quantised_weights.h"

namespace trivet {
namespace {

bool is_single(Value x) { return product(x.shape()) == 1; }

/// What `x` repeats, with its columns in their places.
Value unstretched(Value x) {
  while (x->is(prim::broadcast) || x->is(prim::reshape)) {
    const Value from = x->operands[0];
    if (!is_single(from) && (x.rank() == 0 || from.dim(-1) != x.dim(-1))) break;
    x = from;
  }
  return x;
}

/// One number or one for each column, as a matrix. Null unless `x` is such a constant.
Value as_column_scales(Value x) {
  const Dim count = product(x.shape());
  const bool fits = (count == 1 || x.dim(-1) == count) && as_constant(x);
  return fits ? ops::reshape(x, {1, count}) : Value();
}

/// The scales of the rows and of the columns whose product `factor` is. The second may be null.
std::pair<Value, Value> split(Value factor) {
  factor = unstretched(factor);
  if (const Value columns = as_column_scales(factor)) return {ops::scalar_like(factor, 1), columns};
  if (elementwise_op(*factor) != Op::Mul) return {};
  for (const size_t side : {0, 1}) {
    const Value rows = unstretched(factor->operands[side]);
    const Value columns = as_column_scales(unstretched(factor->operands[1 - side]));
    if (is_single(rows) && columns) return {ops::reshape(rows, {}), columns};
  }
  return {};
}

/// Whether `x` is the float32 of a matmul of codes by constant codes, and its only use.
bool is_cast_sums(Value x, const std::vector<int>& uses) {
  if (!x->is(prim::cast(DType::F32)) || uses[x->id] != 1) return false;
  const Value sums = x->operands[0];
  if (!sums->is(prim::matmul) || sums.dtype() != DType::I32 || uses[sums->id] != 1) return false;
  const std::optional<QuantisedWeights> weights = QuantisedWeights::of(sums->operands[1]);
  return weights && weights->depth() <= max_exact_depth && sums->operands[0]->is(prim::dequantise);
}

Value absorb(Graph& out, const Node& sums, Value factor) {
  Quantised rows = Quantised::of(*sums.operands[0]);
  Quantised weights = Quantised::of(*sums.operands[1]);
  out.set_source(sums.source);
  std::tie(rows.scale, weights.scale) = split(factor);
  if (!weights.scale) return {};
  const Value left = ops::dequantise(rows);
  return out.copy(sums, {left, ops::dequantise(weights)});
}

}  // namespace

Graph absorb_scales(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (elementwise_op(node) != Op::Mul) return {};
    const size_t side = is_cast_sums(node.operands[0], uses) ? 0 : 1;
    if (!is_cast_sums(node.operands[side], uses)) return {};
    const Value absorbed = absorb(out, *operands[side]->operands[0], operands[1 - side]);
    out.set_source(node.source);
    return absorbed;
  });
}

}  // namespace trivet
