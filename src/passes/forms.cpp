#include "passes/forms.h"

namespace trivet {

bool has_window(const Node& node) {
  return node.is(prim::conv) || node.is(prim::pool(Op::Add)) || node.is(prim::pool(Op::Max));
}

bool shows_whole_rows(const Node& view) {
  const Value operand = view.operands[0];
  const Definition& definition = *view.definition;
  return operand.rank() > 0 && !definition.index.empty() &&
         definition.type.shape.back() == operand.size(-1) &&
         definition.body->dims.back() == definition.index.back();
}

Value row_constant(Value x) {
  if (x->is(prim::broadcast)) x = x->operands[0];
  const bool is_row = x->is(prim::constant) && x.dtype() == DType::F32 &&
                      (x.rank() == 0 || x.size(-1) == x->constant.size());
  return is_row ? x : Value();
}

}  // namespace trivet
