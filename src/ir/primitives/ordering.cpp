#include "ir/primitives/ordering.h"

#include <algorithm>
#include <array>

namespace trivet {
namespace {

constexpr std::array combiners{Op::Add, Op::Mul, Op::Min, Op::Max};

int64_t valid_axis(const Call& call, int64_t axis) {
  require(axis >= 0 && axis < std::ssize(call.operands[0].shape), "{} has no axis {}",
          call.operands[0], axis);
  return axis;
}

Definition define_scan(Op op, const Call& call) {
  call.expect_operands(1);
  const TensorType& x = call.operands[0];
  require(accepts(op, x.dtype), "{} is not defined on {}", op, x.dtype);
  const int64_t axis = valid_axis(call, call.attributes.as<attr::Axis>().axis);
  const Dims index = variables(x.shape);
  Dims other = index;
  other[axis] = Dim::variable(x.shape[axis]);
  const Expr term = expr::guard({index[axis] - other[axis]}, call.load(0, other),
                                expr::constant(identity(op, x.dtype)));
  return {x, index, expr::reduce(op, {other[axis]}, {x.shape[axis]}, term)};
}

/// Whether `a` is less than `b`, where only `b` being a NaN counts too.
Expr sorts_below(const Expr& a, const Expr& b) {
  if (!is_float(a->dtype)) return expr::apply(Op::Less, {a, b});
  const Expr not_above = expr::apply(Op::Not, {expr::apply(Op::LessEqual, {b, a})});
  return expr::apply(Op::And, {expr::apply(Op::Equal, {a, a}), not_above});
}

/// An element's place is the number of those that go before it.
Definition define_sorted_places(const Call& call) {
  call.expect_operands(1);
  const TensorType& x = call.operands[0];
  require(accepts(Op::Less, x.dtype), "{} cannot be sorted", x);
  const auto& sort = call.attributes.as<attr::Sort>();
  const int64_t axis = valid_axis(call, sort.axis);
  const Dim& limit = sort.limit;
  const Dims index = variables(x.shape);
  Dims other = index;
  other[axis] = Dim::variable(x.shape[axis]);
  Expr a = call.load(0, other);
  Expr b = call.load(0, index);
  if (sort.descending) std::swap(a, b);
  const Expr goes_before = expr::guard({other[axis] - index[axis]}, sorts_below(a, b),
                                       expr::apply(Op::Not, {sorts_below(b, a)}));
  const Expr place =
      expr::reduce(Op::Add, {other[axis]}, {x.shape[axis]}, expr::cast(goes_before, DType::I64));
  return {.type = {DType::I64, x.shape},
          .index = index,
          .body = expr::apply(Op::Min, {place, expr::dim(limit)}),
          .rules = {{min(limit, x.shape[axis] - limit),
                     "cannot take {} of the {} elements of an axis",
                     {limit, x.shape[axis]}}}};
}

/// Element `index` of a scatter, which searches its line of updates for those that land on it.
Expr scattered(std::optional<Op> op, const Call& call, const Dims& index, int64_t axis) {
  const Dim& length = call.operands[0].shape[axis];
  const Dim& count = call.operands[2].shape[axis];
  const Dim update = Dim::variable(count);
  const Dim target = Dim::variable(length);
  Dims at = index;
  at[axis] = update;
  const Expr lands_here =
      expr::lookup(target, length, expr::cast(call.load(1, at), DType::I64),
                   expr::apply(Op::Equal, {expr::dim(target), expr::dim(index[axis])}));
  const auto over_updates = [&](Op by, const Expr& term, const Expr& neutral) {
    return expr::reduce(by, {update}, {count},
                        expr::apply(Op::Select, {lands_here, term, neutral}));
  };
  const Expr before = call.load(0, index);
  if (op) {
    const Expr neutral = expr::constant(identity(*op, before->dtype));
    return expr::apply(*op, {before, over_updates(*op, call.load(2, at), neutral)});
  }
  // The updates are numbered from 1, so that 0 can mean that none lands here.
  const Expr last = over_updates(Op::Max, expr::dim(update + 1), expr::dim(0));
  const Dim number = Dim::variable(count + 1);
  at[axis] = number - 1;
  return expr::lookup(number, count + 1, expr::apply(Op::Max, {last, expr::dim(0)}),
                      expr::guard({number - 1}, call.load(2, at), before));
}

Definition define_scatter(std::optional<Op> op, const Call& call) {
  call.expect_operands(3);
  const TensorType& table = call.operands[0];
  const TensorType& indices = call.operands[1];
  const TensorType& updates = call.operands[2];
  require(updates.dtype == table.dtype && updates.shape.size() == table.shape.size(),
          "{} cannot be scattered into {}", updates, table);
  require(is_signed(indices.dtype) && indices.shape == updates.shape,
          "the indices are {}, where signed integers of shape {} are needed", indices,
          to_text(updates.shape));
  if (op) require(accepts(*op, table.dtype), "{} is not defined on {}", *op, table.dtype);
  const int64_t axis = valid_axis(call, call.attributes.as<attr::Scatter>().axis);
  Definition result{table, variables(table.shape)};
  // An empty result has no kernel, which would otherwise find the indices out of range.
  result.rules.push_back(
      {max(table.shape[axis] - 1, -product(updates.shape)), "there are updates for an empty axis"});
  Dims has_updates;
  for (int64_t i = 0; i < std::ssize(table.shape); ++i) {
    if (i == axis) continue;
    has_updates.push_back(updates.shape[i] - 1 - result.index[i]);
    result.rules.push_back({table.shape[i] - updates.shape[i],
                            "the updates have a size of {} where the table has only {}",
                            {updates.shape[i], table.shape[i]}});
  }
  result.body =
      expr::guard(has_updates, scattered(op, call, result.index, axis), call.load(0, result.index));
  return result;
}

/// An anchor for each way to combine elements, named such as "scan_add".
template <class Define>
std::map<Op, Primitive> for_each_combiner(const std::string& name, Define define,
                                          const Attributes& attributes, GroupKind kind) {
  std::map<Op, Primitive> made;
  for (const Op op : combiners) {
    made[op] = {name + "_" + to_text(op), std::bind_front(define, op), attributes, kind};
  }
  return made;
}

}  // namespace

const Primitive prim::sorted_places{"sorted_places", define_sorted_places, attr::Sort{},
                                    GroupKind::Sort};

const Primitive& prim::scan(Op op) {
  static const std::map<Op, Primitive> all =
      for_each_combiner("scan", define_scan, attr::Axis{}, GroupKind::Scan);
  return all.at(op);
}

const Primitive& prim::scatter(std::optional<Op> op) {
  static const Primitive replacing{"scatter", std::bind_front(define_scatter, std::nullopt),
                                   attr::Scatter{}, GroupKind::Scatter};
  static const std::map<Op, Primitive> combining =
      for_each_combiner("scatter", define_scatter, attr::Scatter{}, GroupKind::Scatter);
  return op ? combining.at(*op) : replacing;
}

std::optional<Op> scatter_op(const Node& node) {
  for (const Op op : combiners) {
    if (node.is(prim::scatter(op))) return op;
  }
  return std::nullopt;
}

Value ops::scan(Op op, Value x, int64_t axis) {
  return x.graph().add(prim::scan(op), {x}, attr::Axis{checked_axis(axis, x.rank())});
}

Value ops::sorted_places(Value x, int64_t axis, Order order, const Dim& limit) {
  return x.graph().add(prim::sorted_places, {x.dtype() == DType::Bool ? cast(x, DType::U8) : x},
                       attr::Sort{checked_axis(axis, x.rank()), order == Order::Descending, limit});
}

Value ops::scatter(Value table, Value indices, Value updates, int64_t axis, std::optional<Op> op) {
  // Any number of the updates may meet in one element, where a float32 would drift.
  constexpr int64_t few_updates = 1024;
  if (op == Op::Add && table.dtype() == DType::F32 && updates.dtype() == DType::F32 &&
      !proves_le(indices.dim(checked_axis(axis, indices.rank())), few_updates)) {
    const Value sums =
        scatter(cast(table, DType::F64), indices, cast(updates, DType::F64), axis, op);
    return cast(sums, DType::F32);
  }
  return table.graph().add(prim::scatter(op),
                           {table, indices, conform(updates, indices.shape(), "the updates")},
                           attr::Scatter{checked_axis(axis, table.rank())});
}

}  // namespace trivet
