// Reductions, searching and sorting.
#include <algorithm>

#include "frontend/mxnet/axes.h"
#include "frontend/mxnet/operators.h"
#include "ops/math/math.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/shaping.h"

namespace trivet::mxnet {
namespace {

using Reduction = Value (*)(Value, const ops::Axes&);

template <Op op>
Value by(Value x, const ops::Axes& axes) {
  return ops::reduce(op, x, axes);
}

Value norm1(Value x, const ops::Axes& axes) { return ops::sum(ops::abs(x), axes); }
Value norm2(Value x, const ops::Axes& axes) { return ops::sqrt(ops::sum(x * x, axes)); }

Value drop_axes(NodeReader& node, Value reduced, const ops::Axes& axes) {
  return node.flag("keepdims") ? reduced : ops::squeeze(reduced, axes);
}

template <Reduction reduction>
Values reduce(NodeReader& node) {
  const Value x = node.input(0);
  ops::Axes named = node.integers("axis");
  for (int64_t& axis : named) axis = ops::checked_axis(axis, x.rank());
  const bool excludes = node.flag("exclude") || named.empty();
  ops::Axes axes = axis_range(0, x.rank());
  std::erase_if(axes,
                [&](int64_t axis) { return (std::ranges::count(named, axis) > 0) == excludes; });
  return {at_least_a_vector(drop_axes(node, reduction(x, axes), axes))};
}

Values norm(NodeReader& node) {
  require(!node.has("out_dtype"), "out_dtype is not supported");
  return node.count("ord", 2, 2) == 1 ? reduce<norm1>(node) : reduce<norm2>(node);
}

template <Reduction reduction>
Values numpy_reduce(NodeReader& node) {
  require(!node.has("initial"), "initial is not supported");
  const Value given = node.stored(0);
  const bool counts = given.dtype() == DType::Bool && reduction == ops::sum;
  const bool averages = !is_float(given.dtype()) && reduction == ops::mean;
  const DType natural = counts ? DType::I64 : (averages ? DType::F32 : given.dtype());
  const DType type = node.dtype("dtype").value_or(natural);
  const ops::Axes axes = node.has("axis") ? node.integers("axis") : axis_range(0, given.rank());
  const Value reduced = reduction(ops::cast(given, compute_type(type)), axes);
  return {ops::cast(drop_axes(node, reduced, axes), type)};
}

/// Without an axis, the position is among all elements.
template <Op op>
Values numpy_find(NodeReader& node) {
  const Value x = node.stored(0);
  if (const std::optional<int64_t> axis = node.optional_integer("axis"))
    return {drop_axes(node, ops::arg_extreme(op, ops::upcast(x), *axis), {*axis})};
  const Value found = ops::arg_extreme(op, ops::reshape_inferring(ops::upcast(x), {-1}), 0);
  return {ops::reshape(found, Dims(node.flag("keepdims") ? x.rank() : 0, 1))};
}

/// Outside NumPy mode, positions have the input's type.
template <Op op>
Values find(NodeReader& node) {
  return {ops::cast(at_least_a_vector(numpy_find<op>(node)[0]), node.stored(0).dtype())};
}

struct Sorted {
  Value values;
  Value positions;
};

Sorted sort_along(NodeReader& node, bool ascends_by_default, const std::optional<Dim>& count = {}) {
  const Value x = node.stored(0);
  // Here an absent axis is the last one, and "None" asks for all elements.
  require(!node.is_none("axis"), "sorting without an axis is not supported");
  const int64_t axis = node.integer("axis", -1);
  const bool ascends = node.flag("is_ascend", node.flag("is_ascend_s", ascends_by_default));
  const auto order = ascends ? ops::Order::Ascending : ops::Order::Descending;
  const Value positions = ops::argsort(ops::upcast(x), axis, order, count);
  return {ops::gather_elements(x, positions, axis),
          ops::cast(positions, node.dtype("dtype").value_or(DType::F32))};
}

Values sort(NodeReader& node) { return {sort_along(node, true).values}; }
Values argsort(NodeReader& node) { return {sort_along(node, true).positions}; }

Values top_k(NodeReader& node) {
  const int64_t count = node.integer("k", 1);
  const Sorted top = sort_along(node, false, count > 0 ? std::optional<Dim>(count) : std::nullopt);
  const std::string_view wanted = node.choice("ret_typ", {"indices", "value", "both"});
  if (wanted == "both") return {top.values, top.positions};
  return {wanted == "value" ? top.values : top.positions};
}

}  // namespace

const OperatorTable reduction_operators{
    {"_npi_argmax", numpy_find<Op::Max>},
    {"_npi_argmin", numpy_find<Op::Min>},
    {"_npi_max _np_max", numpy_reduce<by<Op::Max>>},
    {"_npi_mean", numpy_reduce<ops::mean>},
    {"_npi_min _np_min", numpy_reduce<by<Op::Min>>},
    {"_npi_prod _np_prod", numpy_reduce<by<Op::Mul>>},
    {"_npi_sum _np_sum", numpy_reduce<ops::sum>},
    {"argmax", find<Op::Max>},
    {"argmin", find<Op::Min>},
    {"argsort", argsort},
    {"max max_axis", reduce<by<Op::Max>>},
    {"mean", reduce<ops::mean>},
    {"min min_axis", reduce<by<Op::Min>>},
    {"norm", norm},
    {"prod", reduce<by<Op::Mul>>},
    {"sort", sort},
    {"sum sum_axis", reduce<ops::sum>},
    {"topk", top_k},
};

}  // namespace trivet::mxnet
