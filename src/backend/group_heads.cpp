#include "backend/group_heads.h"

#include <algorithm>
#include <cmath>

#include "ir/graph/rewrite.h"
#include "ir/primitives/attention.h"
#include "ir/reference/known.h"
#include "passes/analysis/attention_parts.h"

namespace trivet {
namespace {

/// How many neighbouring heads of `x` are the very same elements.
int64_t repeats(Value x) {
  if (x.rank() < 3 || !x.dim(-3).is_constant()) return 1;
  const int64_t heads = x.dim(-3).value();
  for (int64_t run = std::min<int64_t>(heads, 128); run > 1; --run) {
    if (heads % run != 0) continue;
    Dims index = variables(x.shape());
    const Dim member = Dim::variable(run);
    index.end()[-3] = Dim::variable(heads / run) * run + member;
    const auto [stored, at] = stored_element(x, index);
    if (std::ranges::none_of(at, [&](const Dim& d) { return depends_on(d, member); })) return run;
  }
  return 1;
}

Value without_repeats(Value x) {
  const int64_t run = repeats(x);
  return run == 1 ? x : ops::slice_axis(x, x.rank() - 3, 0, run, x.dim(-3) / run);
}

/// The factor, if `x` is a product with a number of moderate size.
std::optional<double> scale_of(Value x) {
  if (elementwise_op(*x) != Op::Mul) return std::nullopt;
  const std::optional<Scalar> factor = ops::present_scalar(x->operands[1]);
  const bool is_moderate =
      factor && std::abs(factor->real) >= 0x1p-10 && std::abs(factor->real) <= 1;
  return is_moderate ? std::optional(factor->real) : std::nullopt;
}

}  // namespace

Graph group_heads(const Graph& graph) {
  const bool has_state = !graph.origin.states.empty();
  return rewrite(graph, [&](Graph& out, const Node& node, Values operands) -> Value {
    if (node.is(prim::attention)) {
      operands[1] = without_repeats(operands[1]);
      return out.copy(node, operands);
    }
    if (!is_matmul_by_head(Value(&node)) || operands[1].rank() < 3) return {};
    if (const std::optional<double> scale = scale_of(operands[1]);
        scale && (has_state || repeats(operands[1]->operands[0]) > 1))
      operands = {operands[0] * *scale, operands[1]->operands[0]};
    const Value matrices = without_repeats(operands[1]);
    if (matrices == operands[1]) return out.copy(node, operands);
    return ops::matmul_by_head(operands[0], matrices);
  });
}

}  // namespace trivet
