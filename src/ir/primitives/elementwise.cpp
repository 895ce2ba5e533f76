// Operations on each element alone.
#include <algorithm>

#include "ir/primitives/builder.h"

namespace trivet {
namespace {

Definition define_elementwise(Op op, const Call& call) {
  call.expect_operands(arity(op));
  const TensorType& last = call.operands.back();
  require(accepts(op, last.dtype), "{} is not defined on {}", op, last.dtype);
  const Dims index = variables(last.shape);
  std::vector<Expr> args;
  for (int i = 0; i < arity(op); ++i) {
    const TensorType expected{op == Op::Select && i == 0 ? DType::Bool : last.dtype, last.shape};
    require(call.operands[i] == expected, "an operand of {} is {}, where {} is needed", op,
            call.operands[i], expected);
    args.push_back(call.load(i, index));
  }
  return {{result_type(op, last.dtype), last.shape}, index, expr::apply(op, std::move(args))};
}

Definition define_cast(DType to, const Call& call) {
  call.expect_operands(1);
  const Dims index = variables(call.operands[0].shape);
  return {{to, call.operands[0].shape}, index, expr::cast(call.load(0, index), to)};
}

Definition define_bitcast(DType to, const Call& call) {
  call.expect_operands(1);
  const TensorType& x = call.operands[0];
  require(size_of(x.dtype) == size_of(to), "{} and {} are not equally wide", x.dtype, to);
  const Dims index = variables(x.shape);
  // A bool has no bits but its value.
  const auto reread = x.dtype == DType::Bool || to == DType::Bool ? expr::cast : expr::bitcast;
  return {{to, x.shape}, index, reread(call.load(0, index), to)};
}

/// A primitive for each type of result.
std::vector<Primitive> conversions(const std::string& prefix,
                                   Definition (*define)(DType, const Call&)) {
  std::vector<Primitive> made;
  made.reserve(dtype_count);
  for (int i = 0; i < dtype_count; ++i) {
    const auto type = static_cast<DType>(i);
    made.push_back({prefix + to_text(type), std::bind_front(define, type)});
  }
  return made;
}

const std::vector<Primitive>& operations() {
  static const std::vector<Primitive> all = [] {
    std::vector<Primitive> made;
    made.reserve(op_count);
    for (int i = 0; i < op_count; ++i) {
      const auto op = static_cast<Op>(i);
      made.push_back({to_text(op), std::bind_front(define_elementwise, op)});
    }
    return made;
  }();
  return all;
}

}  // namespace

const Primitive& prim::elementwise(Op op) { return operations()[static_cast<size_t>(op)]; }

const Primitive& prim::cast(DType to) {
  static const std::vector<Primitive> all = conversions("to_", define_cast);
  return all[static_cast<size_t>(to)];
}

const Primitive& prim::bitcast(DType to) {
  static const std::vector<Primitive> all = conversions("as_", define_bitcast);
  return all[static_cast<size_t>(to)];
}

std::optional<Op> elementwise_op(const Node& node) {
  if (node.role != Role::Elementwise) return std::nullopt;
  const ExprNode& body = *node.definition->body;
  return node.is(prim::elementwise(body.op)) ? std::optional(body.op) : std::nullopt;
}

Value ops::apply(Op op, const Values& operands) {
  Graph& graph = operands.at(0).graph();
  const DType type = operands[0].dtype();
  if (is_half(type) && operands.back().dtype() == type && op != Op::Select) {
    Values wide = operands;
    std::ranges::transform(wide, wide.begin(), upcast);
    return cast(ops::apply(op, wide), result_type(op, type));
  }
  Dims shape;
  for (const Value operand : operands) shape = broadcast_shapes(graph, shape, operand.shape());
  Values stretched;
  for (const Value operand : operands) stretched.push_back(broadcast_to(operand, shape));
  return graph.add(prim::elementwise(op), std::move(stretched));
}

Value ops::cast(Value x, DType to) {
  return x.dtype() == to ? x : x.graph().add(prim::cast(to), {x});
}

Value ops::bitcast(Value x, DType to) {
  return x.dtype() == to ? x : x.graph().add(prim::bitcast(to), {x});
}

Value ops::upcast(Value x) { return x ? cast(x, compute_type(x.dtype())) : x; }

}  // namespace trivet
