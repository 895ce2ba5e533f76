// Primitives that only rewrite an index, and those that need nothing but one.
#include <algorithm>
#include <numeric>

#include "ir/primitives/builder.h"

namespace trivet {
namespace {

Definition define_sizes(const Call& call) {
  call.expect_operands(0);
  const auto& [values, extents] = call.attributes.as<attr::Sizes>();
  const Dims shape = to_dims(extents);
  check_rank(shape.size());
  expect_length("values", values.size(), product(shape).value());
  require(values.size() <= 1024, "{} symbolic values are too many for one tensor", values.size());
  const Dims index = variables(shape);
  const Dim position = dot(index, dense_strides(shape));
  Expr body = expr::dim(0);
  for (int64_t i = std::ssize(values) - 1; i >= 0; --i) {
    body = expr::guard({i - position}, expr::dim(values[i]), body);
  }
  return {{DType::I64, shape}, index, body};
}

Definition define_iota(const Call& call) {
  call.expect_operands(0);
  const Dims shape{call.attributes.as<attr::Iota>().length};
  const Dims index = variables(shape);
  return {{DType::I64, shape}, index, expr::dim(index[0])};
}

/// Where the element at `index` of shape `from` lies in shape `to`.
Dims same_element(const Dims& index, const Dims& from, const Dims& to) {
  // Axes that both shapes start with need no arithmetic.
  const int64_t kept = std::ranges::mismatch(from, to).in1 - from.begin();
  const Dim position = dot(part(index, kept), dense_strides(part(from, kept)));
  return join(part(index, 0, kept), unflatten(position, part(to, kept)));
}

Definition define_reshape(const Call& call) {
  call.expect_operands(1);
  const TensorType& x = call.operands[0];
  const Dims& shape = call.attributes.as<attr::Shape>().shape;
  check_rank(shape.size());
  const Dims index = variables(shape);
  const Dims from = variables(x.shape);
  return {{x.dtype, shape},
          index,
          call.load(0, same_element(index, shape, x.shape)),
          Definition::Inverse{from, same_element(from, x.shape, shape)},
          {{equality(product(x.shape), product(shape)),
            fmt::format("{} cannot be reshaped to {}", placeholders(x.shape), placeholders(shape)),
            join(x.shape, shape)}}};
}

Definition define_transpose(const Call& call) {
  call.expect_operands(1);
  const TensorType& x = call.operands[0];
  const ops::Axes& order = call.attributes.as<attr::Transpose>().order;
  ops::Axes all(x.shape.size());
  std::iota(all.begin(), all.end(), 0);
  require(std::ranges::is_permutation(order, all), "{} is not an order of the axes of {}",
          to_text(to_dims(order)), x);
  const Dims shape = permute(x.shape, order);
  const Dims index = variables(shape);
  const Dims from = variables(x.shape);
  return {{x.dtype, shape},
          index,
          call.load(0, permute(index, inverse_order(order))),
          Definition::Inverse{from, permute(from, order)}};
}

Definition define_slice(const Call& call) {
  call.expect_operands(1);
  const TensorType& x = call.operands[0];
  const auto& [starts, steps, shape] = call.attributes.as<attr::Slice>();
  expect_length("starts", starts.size(), x.shape.size());
  expect_length("steps", steps.size(), x.shape.size());
  expect_length("shape", shape.size(), x.shape.size());
  Definition result{{x.dtype, shape}, variables(shape)};
  Dims at;
  for (size_t i = 0; i < shape.size(); ++i) {
    at.push_back(starts[i] + result.index[i] * steps[i]);
    const Dim last = starts[i] + (shape[i] - 1) * steps[i];
    const bool backward = proves_le(steps[i], -1);
    const bool forward = proves_le(0, steps[i]);
    require(forward || backward, "the step {} has no known sign", steps[i]);
    const Dim inside =
        min(backward ? last : starts[i], x.shape[i] - 1 - (backward ? starts[i] : last));
    result.rules.push_back({max(inside, -shape[i]),
                            "a slice from {} to {} leaves an axis of {}",
                            {starts[i], last, x.shape[i]}});
  }
  result.body = call.load(0, at);
  return result;
}

Definition define_toeplitz(const Call& call) {
  call.expect_operands(1);
  const TensorType& x = call.operands[0];
  const Dim& n = call.attributes.as<attr::Iota>().length;
  require(!x.shape.empty() && x.shape.back() == 2 * n + 1, "{} has no diagonals for {} rows", x, n);
  const Dims shape = join(part(x.shape, 0, -1), {n, n});
  const Dims index = variables(shape);
  return {{x.dtype, shape},
          index,
          call.load(0, join(part(index, 0, -2), {n + index.end()[-2] - index.back()}))};
}

}  // namespace

const Primitive prim::sizes{"sizes", define_sizes, attr::Sizes{}};
const Primitive prim::iota{"iota", define_iota, attr::Iota{}};
const Primitive prim::reshape{"reshape", define_reshape, attr::Shape{}};
const Primitive prim::transpose{"transpose", define_transpose, attr::Transpose{}};
const Primitive prim::slice{"slice", define_slice, attr::Slice{}};
const Primitive prim::toeplitz{"toeplitz", define_toeplitz, attr::Iota{}};

namespace ops {

int64_t checked_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

int64_t checked_count(int64_t count, std::string_view things) {
  constexpr int64_t most = 16384;
  require(count <= most, "{} {} are over the limit of {}", count, things, most);
  return count;
}

Value constant(Graph& graph, const Tensor& value) { return graph.constant(Constant(value)); }

Value scalar(Graph& graph, const Scalar& value) {
  const Tensor tensor(value.dtype, {});
  write_element(tensor, 0, value);
  return constant(graph, tensor);
}

Value scalar_like(Value like, double value) {
  return scalar(like.graph(), make_scalar(like.dtype(), value));
}

Value sizes(Graph& graph, const Dims& values, const Dims& shape) {
  const std::optional<Integers> extents = constants(shape);
  if (!extents) fail("shape must be constant, but is {}", to_text(shape));
  return graph.add(prim::sizes, {}, attr::Sizes{values, *extents});
}

Value iota(Graph& graph, const Dim& length) {
  return graph.add(prim::iota, {}, attr::Iota{length});
}

Value reshape(Value x, const Dims& shape) {
  return x.shape() == shape ? x : x.graph().add(prim::reshape, {x}, attr::Shape{shape});
}

Value transpose(Value x, const Axes& order) {
  Axes axes;
  for (const int64_t axis : order) axes.push_back(checked_axis(axis, x.rank()));
  const bool rising = std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end();
  if (rising && std::ssize(axes) == x.rank()) return x;
  return x.graph().add(prim::transpose, {x}, attr::Transpose{axes});
}

Value slice(Value x, const Dims& starts, const Dims& steps, const Dims& shape) {
  if (shape == x.shape() && starts == Dims(x.rank(), 0) && steps == Dims(x.rank(), 1)) return x;
  return x.graph().add(prim::slice, {x}, attr::Slice{starts, steps, shape});
}

Value conform(Value x, const Dims& shape, const std::string& what) {
  require(x.rank() == std::ssize(shape), "{} is {}, where the shape {} is needed", what, x.type(),
          to_text(shape));
  const std::string rule = fmt::format("{} has the shape {}, where {} is needed", what,
                                       placeholders(x.shape()), placeholders(shape));
  for (int64_t i = 0; i < x.rank(); ++i) {
    x.graph().check_equal(x.dim(i), shape[i], rule, join(x.shape(), shape));
  }
  return slice(x, Dims(x.rank(), 0), Dims(x.rank(), 1), shape);
}

}  // namespace ops
Value ops::slice_axis(Value x, int64_t axis, const Dim& start, const Dim& step, const Dim& length) {
  Dims starts(x.rank(), 0);
  Dims steps(x.rank(), 1);
  Dims shape = x.shape();
  starts[axis] = start;
  steps[axis] = step;
  shape[axis] = length;
  return slice(x, starts, steps, shape);
}

}  // namespace trivet
