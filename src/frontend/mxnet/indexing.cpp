// Operators that pick elements. An index may be a float, which is cut toward zero.
#include "frontend/mxnet/axes.h"
#include "frontend/mxnet/operators.h"
#include "ops/math/math.h"
#include "ops/tensor/patterns.h"
#include "ops/tensor/shaping.h"
#include "ops/vision/interpolation.h"

namespace trivet::mxnet {
namespace {

/// `indices` for an axis of `size`, treated as the node's mode says if they lie outside it.
Value read_indices(NodeReader& node, Value indices, const Dim& size) {
  const std::string_view mode = node.choice("mode", {"clip", "wrap", "raise"});
  if (mode == "clip") return ops::clamped_index(indices, size);
  const Value whole = ops::cast(indices, DType::I64);
  return mode == "wrap" ? ops::floor_mod(whole, ops::dim_like(whole, size)) : whole;
}

Values embedding(NodeReader& node) {
  node.ignore({"dtype", "sparse_grad"});
  const Value table = node.stored(1);
  const Dims shape{node.count("input_dim"), node.count("output_dim")};
  require(table.shape() == shape, "the weights are {}, but input_dim and output_dim make {}",
          table.type(), shape);
  return {ops::take(table, ops::clamped_index(node.stored(0), shape[0]), 0)};
}

Values take(NodeReader& node) {
  const Value table = node.stored(0);
  const int64_t axis = ops::checked_axis(node.integer("axis", 0), table.rank());
  return {ops::take(table, read_indices(node, node.stored(1), table.dim(axis)), axis)};
}

/// One element of each row.
Values pick(NodeReader& node) {
  const Value x = node.stored(0);
  const int64_t axis = ops::checked_axis(node.integer("axis", -1), x.rank());
  Dims rows = x.shape();
  rows[axis] = 1;
  const Value indices = read_indices(node, ops::reshape(node.stored(1), rows), x.dim(axis));
  const Value picked = ops::gather_elements(x, indices, axis);
  return {node.flag("keepdims") || x.rank() == 1 ? picked : ops::squeeze(picked, {axis})};
}

/// The first axis of the indices holds the coordinates.
Values gather_nd(NodeReader& node) {
  const Value coordinates = move_axis(ops::cast(node.stored(1), DType::I64), 0, -1);
  return {ops::gather_nd(node.stored(0), coordinates, 0)};
}

Values one_hot(NodeReader& node) {
  const Value hot = ops::one_hot(ops::cast(node.stored(0), DType::I64), node.count("depth"), -1);
  const DType type = node.dtype("dtype").value_or(DType::F32);
  const Value on = ops::scalar(node.graph(), make_scalar(type, node.real("on_value", 1)));
  return {ops::select(hot, on, ops::scalar_like(on, node.real("off_value", 0)))};
}

}  // namespace

const OperatorTable indexing_operators{
    {"Embedding", embedding}, {"gather_nd _npi_advanced_indexing_multiple", gather_nd},
    {"one_hot", one_hot},     {"pick choose_element_0index batch_take", pick},
    {"take", take},
};

}  // namespace trivet::mxnet
