#include "backend/evaluator.h"

#include <algorithm>

#include "backend/accumulator.h"
#include "backend/codes.h"
#include "backend/math.h"
#include "format/kernel_abi.h"
#include "ir/expr/shape.h"
#include "ir/primitives/hadamard.h"
#include "ir/primitives/primitives.h"
#include "ir/primitives/quantised.h"
#include "ir/reference/known.h"
#include "passes/analysis/codes.h"

namespace trivet {
namespace {

using Kind = ExprNode::Kind;

/// Whether `x` is a batch norm: a product and a sum with a stored number for each channel of an
/// image. Other arithmetic is never contracted, since composites count on how it rounds.
bool is_scale_and_shift(Value x) {
  const auto by_channel = [](Value y, Op op) {
    if (elementwise_op(*y) != op || !y->operands[1]->is(prim::broadcast)) return false;
    const Value vector = y->operands[1]->operands[0];
    return vector->is(prim::input) && product(vector.shape()) == y.dim(-1);
  };
  return x.dtype() == DType::F32 && x.rank() > 2 && by_channel(x, Op::Add) &&
         by_channel(x->operands[0], Op::Mul);
}

}  // namespace

loop::Value Evaluator::value(Value x, const Dims& index) {
  if (const auto found = provided_.find(x->id); found != provided_.end()) return found->second;
  if (const auto found = memo_[x->id].find(index); found != memo_[x->id].end())
    return found->second;
  loop::Value result;
  if (x->is(prim::constant)) {
    result = b_.constant(read_element(x->constant.load(), 0));
  } else if (const std::optional<Location> at = b_.locate(x, index)) {
    result = b_.read(*at, lanes_);
  } else if (is_scale_and_shift(x) && !provided_.contains(x->operands[0]->id)) {
    const Values& factors = x->operands[0]->operands;
    const loop::Value unscaled = value(factors[0], index);
    const loop::Value scale = value(factors[1], index);
    result = b_.mul_add(unscaled, scale, value(x->operands[1], index));
  } else if (const loop::Value shorter = quantised(x, index)) {
    result = shorter;
  } else if (x->is(prim::hadamard) && has_whole_blocks(index)) {
    result = hadamard(x, index);
  } else {
    const bool varies = std::ranges::any_of(index, [&](const Dim& d) { return b_.is_vector(d); });
    const Definition& definition = *x->definition;
    // A provided value can differ between lanes even where the index does not show it.
    const int lanes = varies || !provided_.empty() ? lanes_.count : 1;
    result = evaluate(*definition.body, {*x, pair_up(definition.index, index), lanes});
  }
  return memo_[x->id][index] = result;
}

/// The primitives and patterns around codes, by shorter ways than their definitions. Null for any
/// other `x`.
loop::Value Evaluator::quantised(Value x, const Dims& index) {
  if (x->is(prim::scale_and_shift)) {
    const loop::Value unscaled = value(x->operands[0], index);
    const loop::Value scale = value(x->operands[1], index);
    return b_.fused_mul_add(unscaled, scale, value(x->operands[2], index));
  }
  if (x->is(prim::map_codes))
    return map_codes(b_, value(x->operands[0], index), x->as<attr::MapCodes>().table);
  const Value codes = x->is(prim::cast(DType::F32)) ? x->operands[0] : x;
  const std::optional<Rounding> rounding = Rounding::of(codes);
  if (!rounding || codes.dtype() != DType::U8 || provided_.contains(codes->id)) return {};
  return round_to_codes(b_, value(rounding->steps, index), rounding->zero, x.dtype());
}

/// Whether the lanes at `index` are whole blocks of a Hadamard transform, in their order.
bool Evaluator::has_whole_blocks(const Dims& index) const {
  if (lanes_.count % hadamard_size != 0 || lanes_.mask) return false;
  const Dims first = join(part(index, 0, -1), {index.back() - b_.lane(lanes_.count)});
  return first.back() % hadamard_size == 0 &&
         std::ranges::none_of(first, [&](const Dim& d) { return b_.is_vector(d); });
}

/// The butterflies exchange lanes, so each element is computed once. The definition has it 16
/// times.
loop::Value Evaluator::hadamard(Value x, const Dims& index) {
  const loop::Value element = b_.broadcast(value(x->operands[0], index), lanes_.count);
  loop::Value y = b_.apply(Op::Mul, {element, value(x->operands[1], {index.back()})});
  for (int half = 1; half < hadamard_size; half *= 2) {
    const Dim sign = 1 - b_.lane(lanes_.count) / half % 2 * 2;
    y = b_.mul_add(b_.convert(b_.index(sign), DType::F32), y, b_.swap_blocks(y, half));
  }
  return y;
}

loop::Value Evaluator::computed(Value x) const {
  const auto found = memo_.find(x->id);
  return found == memo_.end() || found->second.empty() ? loop::Value()
                                                       : found->second.begin()->second;
}

void Evaluator::store_result(const Dims& point) {
  const Dims index = b_.result_index(point);
  b_.write_output(0, index, value(b_.result(), index), lanes_);
}

void Evaluator::store_results(const Dims& shape, const Dims& point) {
  for (size_t i = 0; i < b_.side_results().size(); ++i) {
    const Value x = b_.side_results()[i].value;
    if (x.shape() == shape) b_.write_output(i + 1, point, value(x, point), lanes_);
  }
  if (b_.group().domain == shape) store_result(point);
}

loop::Value Evaluator::evaluate(const ExprNode& e, const Context& context) {
  switch (e.kind) {
    case Kind::Constant: return b_.constant(e.constant);
    case Kind::DimValue: return b_.index(substitute(e.dims[0], context.bindings));
    case Kind::Load:
      return value(context.node.operands[e.operand], substitute(e.dims, context.bindings));
    case Kind::Cast: return b_.convert(evaluate(*e.args[0], context), e.dtype);
    case Kind::Bitcast: return b_.bitcast(evaluate(*e.args[0], context), e.dtype);
    case Kind::Guard: return guard(e, context);
    case Kind::Lookup: return lookup(e, context);
    case Kind::Reduce: return reduce(e, context);
    case Kind::Apply: break;
  }
  std::vector<loop::Value> args;
  for (const Expr& arg : e.args) args.push_back(evaluate(*arg, context));
  if (e.divides_integers()) check_divisor(context.node, args[1]);
  return apply_math(b_, e.op, args);
}

void Evaluator::check_divisor(const Node& node, const loop::Value& divisor) {
  if (ops::present_scalar(node.operands.back()).value_or(Scalar()).integer != 0) return;
  const loop::Value is_zero = active(b_.apply(Op::Equal, {divisor, b_.constant_like(divisor, 0)}));
  b_.when(b_.fold_lanes(Op::Or, is_zero),
          [&] { b_.fail(b_.status_for(node), b_.index(0), b_.index(IndexFault::zero_divisor)); });
}

/// `condition`, in the lanes that are active.
loop::Value Evaluator::active(const loop::Value& condition) {
  return lanes_.mask && condition.type.lanes > 1 ? b_.apply(Op::And, {condition, lanes_.mask})
                                                 : condition;
}

bool Evaluator::is_known(const Dim& nonnegative) const {
  return std::ranges::any_of(assumptions_,
                             [&](const Dim& fact) { return proves_le(fact, nonnegative); }) ||
         proves_le(0, nonnegative);
}

loop::Value Evaluator::guard(const ExprNode& e, const Context& context) {
  loop::Value holds;
  for (const Dim& condition : substitute(e.dims, context.bindings)) {
    if (is_known(-1 - condition)) return evaluate(*e.args[1], context);
    if (is_known(condition)) continue;
    // The quotient has the same sign, and is a scalar if the guard changes only between vectors.
    const Dim coarse = condition / lanes_.count;
    const loop::Value next =
        b_.holds(b_.is_vector(coarse) || !b_.is_vector(condition) ? condition : coarse);
    holds = holds ? b_.apply(Op::And, {holds, next}) : next;
  }
  if (!holds) return evaluate(*e.args[0], context);
  const loop::Value result = b_.variable(b_.constant(make_scalar(e.dtype, 0), context.lanes));
  const auto side = [&](const ExprNode& branch, const loop::Value& taken) {
    // A side that no lane takes is skipped: even its scalar loads could be out of range.
    b_.when(b_.fold_lanes(Op::Or, taken), [&] {
      Evaluator inner = *this;
      if (taken.type.lanes > 1) inner.lanes_.mask = taken;
      b_.set(result,
             b_.apply(Op::Select, {taken, inner.evaluate(branch, context), b_.get(result)}));
    });
  };
  side(*e.args[0], active(holds));
  side(*e.args[1], active(b_.apply(Op::Not, {holds})));
  return b_.get(result);
}

loop::Value Evaluator::lookup(const ExprNode& e, const Context& context) {
  Context inner = context;
  inner.bindings.emplace_back(
      e.dims[0], checked_index(context.node, evaluate(*e.args[0], context), e.extents[0]));
  return evaluate(*e.args[1], inner);
}

Dim Evaluator::checked_index(const Node& node, const loop::Value& position, const Dim& extent) {
  const loop::Value size = b_.index(extent);
  const loop::Value negative = b_.apply(Op::Less, {position, b_.index(0)});
  const loop::Value wrapped =
      b_.apply(Op::Select, {negative, b_.apply(Op::Add, {position, size}), position});
  const loop::Value bad = active(
      b_.apply(Op::LessEqual, {b_.convert(size, DType::U64), b_.convert(wrapped, DType::U64)}));
  b_.when(b_.fold_lanes(Op::Or, bad), [&] {
    const loop::Value lowest = b_.constant(identity(Op::Max, DType::I64));
    // Reading the position back keeps the search for it inside this branch.
    const loop::Value culprits = b_.get(b_.variable(position));
    b_.fail(b_.status_for(node),
            b_.fold_lanes(Op::Max, b_.apply(Op::Select, {bad, culprits, lowest})), size);
  });
  return b_.bind(wrapped, extent);
}

loop::Value Evaluator::reduce(const ExprNode& e, const Context& context) {
  const Accumulator sum(b_, e.op, {e.dtype, context.lanes}, product(e.extents));
  b_.loops(e.extents, [&](const Dims& along) {
    Context inner = context;
    for (size_t i = 0; i < along.size(); ++i) inner.bindings.emplace_back(e.dims[i], along[i]);
    sum.add(Evaluator(*this).evaluate(*e.args[0], inner));
  });
  return sum.total();
}

}  // namespace trivet
