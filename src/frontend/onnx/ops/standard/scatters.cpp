// Operators that put updates into a copy of a tensor.
#include "frontend/onnx/ops/standard/families.h"
#include "ir/primitives/ordering.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

/// A scatter whose indices are already given.
using Scatter = std::function<Value(Value table, Value updates, std::optional<Op>)>;

/// The mean of each element and its updates. Integers round down.
Value scatter_mean(const Scatter& scatter, Value table, Value updates) {
  const DType type = table.dtype();
  require(type == updates.dtype() && type != DType::Bool, "{} cannot be averaged with {}",
          table.type(), updates.type());
  // A sum can overflow where its mean does not.
  const DType wide = is_float(type) ? DType::F64 : (is_signed(type) ? DType::I64 : DType::U64);
  const Value total = scatter(ops::cast(table, wide), ops::cast(updates, wide), Op::Add);
  const auto ones = [&](Value x) {
    return ops::broadcast_to(ops::scalar_like(total, 1), x.shape());
  };
  const Value count = scatter(ones(table), ones(updates), Op::Add);
  return ops::cast((is_float(type) ? total : total - ops::floor_mod(total, count)) / count, type);
}

Values with_reduction(NodeReader& node, const Scatter& scatter) {
  const Value table = node.input(0);
  const Value updates = node.input(2);
  const std::string_view name = node.text("reduction").value_or("none");
  const bool logical = table.dtype() == DType::Bool;
  if (name == "none") return {scatter(table, updates, {})};
  if (name == "add") return {scatter(table, updates, logical ? Op::Max : Op::Add)};
  if (name == "mul") return {scatter(table, updates, logical ? Op::Min : Op::Mul)};
  if (name == "min") return {scatter(table, updates, Op::Min)};
  if (name == "max") return {scatter(table, updates, Op::Max)};
  require(name == "mean", "reduction cannot be {}", quote(name));
  return {scatter_mean(scatter, table, updates)};
}

Values scatter_elements(NodeReader& node) {
  return with_reduction(node, [&](Value table, Value updates, std::optional<Op> op) {
    return ops::scatter(table, node.input(1), updates, node.integer("axis").value_or(0), op);
  });
}

Values scatter_nd(NodeReader& node) {
  return with_reduction(node, [&](Value table, Value updates, std::optional<Op> op) {
    return ops::scatter_nd(table, node.input(1), updates, op);
  });
}

Values tensor_scatter(NodeReader& node) {
  node.keep_halves();
  const Value cache = node.input(0);
  Value update = node.input(1);
  const int64_t axis = ops::checked_axis(node.integer("axis").value_or(-2), cache.rank());
  const std::string_view mode = node.text("mode").value_or("linear");
  require(axis != 0, "the axis cannot be the batch");
  require(mode == "linear" || mode == "circular", "mode cannot be {}", quote(mode));
  Dims shape = cache.shape();
  if (update.rank() == cache.rank()) shape[axis] = update.dim(axis);
  update = ops::conform(update, shape, "the update");
  Value positions = ops::coordinate(update, axis);
  if (const Value starts = node.optional_input(2)) {
    positions = positions + ops::reshape(ops::conform(starts, {shape[0]}, "write_indices"),
                                         ops::coordinate(update, 0).shape());
  }
  if (mode == "circular")
    positions = ops::floor_mod(positions, ops::dim_like(positions, cache.dim(axis)));
  return {ops::scatter(cache, ops::broadcast_to(positions, shape), update, axis)};
}

}  // namespace

const OperatorTable scatter_operators{
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"TensorScatter", tensor_scatter},
};

}  // namespace trivet::onnx
