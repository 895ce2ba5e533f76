#include "passes/analysis/attention_parts.h"

#include "ir/expr/shape.h"
#include "passes/analysis/patterns.h"

namespace trivet {

bool is_matmul_by_head(Value x) {
  if (!x->is(prim::matmul) || x.dtype() != DType::F32 || has_packed_weights(*x)) return false;
  const Value matrices = x->operands[1];
  if (matrices.rank() > 2) return true;
  return product(part(x.shape(), 0, -2)) == 1 && !matrices->is(prim::constant);
}

Value matmul_behind(Value scores) {
  constexpr size_t most_nodes = 64;  // More would not fit one kernel.
  Values found{scores};
  for (size_t i = 0; i < std::min(found.size(), most_nodes); ++i) {
    const Value x = found[i];
    if (is_matmul_by_head(x)) return x;
    if (x->role == Role::Elementwise || x->is(prim::reshape))
      found.insert(found.end(), x->operands.begin(), x->operands.end());
  }
  return {};
}

std::pair<Value, Dims> stored_element(Value x, Dims index) {
  for (; views_operand(*x) || is_upcast(*x); x = x->operands[0]) {
    if (views_operand(*x))
      index = substitute(x->definition->body->dims, pair_up(x->definition->index, index));
  }
  return {x, index};
}

}  // namespace trivet
