#include "passes/analysis/codes.h"

#include <algorithm>
#include <cmath>

#include "ir/reference/known.h"
#include "passes/analysis/patterns.h"

namespace trivet {

std::optional<Rounding> Rounding::of(Value codes) {
  if (!are_codes(codes) || !codes->is(prim::cast(codes.dtype()))) return std::nullopt;
  Value x = codes->operands[0];
  double zero = 0;
  if (x.dtype() != DType::F32) return std::nullopt;
  if (elementwise_op(*x) == Op::Add) {
    const std::optional<Scalar> added = ops::present_scalar(x->operands[1]);
    if (!added) return std::nullopt;
    zero = added->real;
    x = x->operands[0];
  }
  if (elementwise_op(*x) != Op::Round || zero != std::trunc(zero) || std::abs(zero) > UINT8_MAX)
    return std::nullopt;
  return Rounding{x->operands[0], static_cast<int64_t>(zero)};
}

Value decoded_codes(Value x) {
  for (const Op op : {Op::Mul, Op::Sub}) {
    if (elementwise_op(*x) == op && row_constant(x->operands[1])) x = x->operands[0];
  }
  return x->is(prim::cast(DType::F32)) && are_codes(x->operands[0]) ? x->operands[0] : Value();
}

bool is_integer_conv(const Node& node) {
  return node.is(prim::conv) && std::ranges::all_of(node.operands, [](Value x) {
           return x->is(prim::dequantise) && x.dtype() == DType::I32;
         });
}

bool has_integer_convs(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), is_integer_conv);
}

}  // namespace trivet
