// Operators that show the same elements in another shape.
#include <algorithm>

#include "frontend/onnx/ops/standard/families.h"
#include "ir/reference/known.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

/// The shape's entries. Where one is data, what 0 and -1 stand for is worked out as data too.
Dims target_shape(NodeReader& node, Value x, bool zero_copies) {
  Value shape = node.input(1);
  if (shape.dtype() != DType::I64 || shape.rank() != 1 || !shape.dim(0).is_constant() ||
      ops::known_dims(shape)) {
    return node.sizes(1, "shape");
  }
  require(shape.dim(0).value() <= max_rank, "rank {} is over the limit of {}", shape.dim(0),
          max_rank);
  const std::vector<std::optional<Dim>> known = ops::partly_known_dims(shape);
  const auto is = [&](double number) { return ops::equal(shape, ops::scalar_like(shape, number)); };
  if (zero_copies) {
    Dims copied = x.shape();
    copied.resize(known.size());
    shape = ops::select(is(0), ops::sizes(x.graph(), copied, shape.shape()), shape);
  }
  const Value given =
      ops::maximum(ops::reduce(Op::Mul, ops::abs(shape), {0}), ops::scalar_like(shape, 1));
  shape = ops::select(is(-1), ops::dim_like(shape, product(x.shape())) / given, shape);
  Dims entries;
  for (const std::optional<Dim>& entry : known) {
    entries.push_back(entry ? *entry
                            : ops::read_size(ops::narrow(shape, 0, std::ssize(entries), 1)));
  }
  return entries;
}

/// Only the number 0 copies the input's size, and only the number -1 is worked out. A symbolic
/// entry stands for itself, which keeps shapes plain. A run in which that is not so is refused.
Values reshape(NodeReader& node) {
  node.keep_halves();
  const Value x = node.input(0);
  const bool zero_copies = !node.flag("allowzero");
  Dims shape = target_shape(node, x, zero_copies);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& size = shape[axis];
    if (zero_copies && size == 0) {
      require(axis < x.rank(), "the shape {} copies axis {}, which {} lacks", shape, axis,
              x.type());
      size = x.dim(axis);
    } else if (!size.is_constant()) {
      const bool zero_differs = zero_copies && axis < x.rank() && size != x.dim(axis);
      node.graph().check(
          {zero_differs ? max(size - 1, min(size, -x.dim(axis))) : size,
           "entry {} of the shape is {}, whose special meaning is supported only for a "
           "constant: fix the sizes with dims=",
           {axis, size}});
    }
  }
  return {ops::reshape_inferring(x, shape)};
}

Values flatten(NodeReader& node) {
  node.keep_halves();
  return {ops::flatten(node.input(0), node.integer("axis").value_or(1))};
}

/// Rank is static, so a symbolic dim stays, and must not turn out to be 1.
ops::Axes unit_axes(Value x) {
  ops::Axes axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim& size = x.dim(axis);
    if (size == 1) {
      axes.push_back(axis);
    } else {
      x.graph().check({max(size - 2, -size),
                       "with no axes given, a size of 1 at axis {} would change the rank: give the "
                       "node its axes, or fix a named size with dims=",
                       {axis}});
    }
  }
  return axes;
}

Values squeeze(NodeReader& node) {
  node.keep_halves();
  const Value x = node.input(0);
  const std::optional<Dims> axes = node.list(1, "axes", 13);
  return {ops::squeeze(x, axes ? numbers(*axes, "axes") : unit_axes(x))};
}

Values unsqueeze(NodeReader& node) {
  node.keep_halves();
  const Dims axes = required(node.list(1, "axes", 13), "axes");
  return {ops::unsqueeze(node.input(0), numbers(axes, "axes"))};
}

Values transpose(NodeReader& node) {
  node.keep_halves();
  const Value x = node.input(0);
  ops::Axes reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return {ops::transpose(x, node.integers("perm").value_or(reversed))};
}

Values expand(NodeReader& node) {
  node.keep_halves();
  const Value x = node.input(0);
  const Dims shape = ops::broadcast_shapes(node.graph(), x.shape(),
                                           node.sizes(1, "shape", ops::Sign::NotNegative));
  return {ops::broadcast_to(x, shape)};
}

}  // namespace

const OperatorTable shape_operators{
    {"Expand", expand},   {"Flatten", flatten},     {"Reshape", reshape},
    {"Squeeze", squeeze}, {"Transpose", transpose}, {"Unsqueeze", unsqueeze},
};

}  // namespace trivet::onnx
