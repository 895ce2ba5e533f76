// Primitives that pick each element from one of several places.
#include "ir/primitives/builder.h"

namespace trivet {
namespace {

/// Bounds the depth of a concat's definition, and the size of its kernel.
constexpr size_t max_concat_parts = 16;

Definition define_pad(const Call& call) {
  call.expect_operands(2);
  const TensorType& x = call.operands[0];
  require(call.operands[1] == TensorType{x.dtype, {}}, "{} cannot be padded with {}", x,
          call.operands[1]);
  const auto& [before, after] = call.attributes.as<attr::Pad>();
  expect_length("before", before.size(), x.shape.size());
  expect_length("after", after.size(), x.shape.size());
  Dims shape;
  for (size_t i = 0; i < x.shape.size(); ++i) shape.push_back(before[i] + x.shape[i] + after[i]);
  const Dims index = variables(shape);
  Dims at;
  for (size_t i = 0; i < shape.size(); ++i) at.push_back(index[i] - before[i]);
  return {{x.dtype, shape},
          index,
          expr::guard(inside(at, x.shape), call.load(0, at), call.load(1, {}))};
}

Definition define_concat(const Call& call) {
  require(!call.operands.empty() && call.operands.size() <= max_concat_parts,
          "concat takes 1 to {} operands", max_concat_parts);
  TensorType type = call.operands[0];
  const int64_t axis = call.attributes.as<attr::Concat>().axis;
  require(axis >= 0 && axis < std::ssize(type.shape), "{} has no axis {}", type, axis);
  Dim total = 0;
  for (const TensorType& operand : call.operands) {
    if (operand.shape.size() == type.shape.size()) type.shape[axis] = operand.shape[axis];
    require(operand == type, "{} and {} cannot be joined along axis {}", call.operands[0], operand,
            axis);
    total = total + operand.shape[axis];
  }
  type.shape[axis] = total;
  const Dims index = variables(type.shape);
  Expr body;
  Dim end = total;
  for (int i = static_cast<int>(call.operands.size()) - 1; i >= 0; --i) {
    const Dim start = end - call.operands[i].shape[axis];
    Dims at = index;
    at[axis] = index[axis] - start;
    body = body ? expr::guard({end - 1 - index[axis]}, call.load(i, at), body) : call.load(i, at);
    end = start;
  }
  return {type, index, body};
}

Definition define_gather(const Call& call) {
  require(call.operands.size() >= 2, "gather takes a table and at least one index");
  const TensorType& table = call.operands[0];
  const Dims& shape = call.operands[1].shape;
  const Integers& axes = call.attributes.as<attr::Axes>().axes;
  expect_length("axes", axes.size(), table.shape.size());
  Definition result{{table.dtype, shape}, variables(shape)};
  Dims at;
  std::vector<size_t> picked;
  for (const int64_t axis : axes) {
    const Dim& length = table.shape[at.size()];
    require(axis >= -1 && axis < std::ssize(shape), "the result has no axis {}", axis);
    if (axis < 0) {
      picked.push_back(at.size());
      at.push_back(Dim::variable(length));
    } else {
      at.push_back(result.index[axis]);
      result.rules.push_back({length - shape[axis],
                              "the indices have a size of {} where the table has only {}",
                              {shape[axis], length}});
    }
  }
  call.expect_operands(1 + picked.size());
  result.body = call.load(0, at);
  for (int i = static_cast<int>(picked.size()); i >= 1; --i) {
    const TensorType& indices = call.operands[i];
    require(is_signed(indices.dtype) && indices.shape == shape,
            "the indices are {}, where signed integers of shape {} are needed", indices,
            to_text(shape));
    const size_t axis = picked[i - 1];
    result.body = expr::lookup(at[axis], table.shape[axis],
                               expr::cast(call.load(i, result.index), DType::I64), result.body);
  }
  return result;
}

}  // namespace

const Primitive prim::pad{"pad", define_pad, attr::Pad{}};
const Primitive prim::concat{"concat", define_concat, attr::Concat{}};
const Primitive prim::gather{"gather", define_gather, attr::Axes{}};

bool is_in_place(const Node& node) {
  return node.is(prim::concat) && node.as<attr::Concat>().in_place;
}

Value ops::pad(Value x, const Dims& before, const Dims& after, Value fill) {
  const Dims none(x.shape().size());
  if (before == none && after == none) return x;
  return x.graph().add(prim::pad, {x, fill}, attr::Pad{before, after});
}

Value ops::concat(const Values& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  axis = checked_axis(axis, parts[0].rank());
  if (parts.size() == 1) return parts[0];
  Values operands;
  if (parts.size() > max_concat_parts) {
    for (size_t i = 0; i < parts.size(); i += max_concat_parts) {
      const size_t end = std::min(i + max_concat_parts, parts.size());
      operands.push_back(concat({parts.begin() + i, parts.begin() + end}, axis));
    }
    return concat(operands, axis);
  }
  for (const Value operand : parts) {
    Dims shape = parts[0].shape();
    if (operand.rank() == std::ssize(shape)) shape[axis] = operand.dim(axis);
    operands.push_back(conform(operand, shape, "a part"));
  }
  return parts[0].graph().add(prim::concat, operands, attr::Concat{axis});
}

Value ops::gather(Value table, const Values& indices, const Axes& axes) {
  Values operands{table};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return table.graph().add(prim::gather, operands, attr::Axes{axes});
}

}  // namespace trivet
