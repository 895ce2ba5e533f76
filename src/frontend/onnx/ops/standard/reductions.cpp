// The Reduce operators, and LogCumSumExp.
#include "frontend/onnx/ops/standard/families.h"
#include "ops/math/log_cum_sum_exp.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

using ops::Axes;

/// `axes` became an input at opset `since`, and `noop_with_empty_axes` came with it.
template <Value (*reduce)(Value, const Axes&), int64_t since = 18>
Values reduction(NodeReader& node) {
  const Value x = node.input(0);
  Axes axes = numbers(node.list(1, "axes", since).value_or(Dims{}), "axes");
  const bool empty_is_none = node.opset() >= since && node.flag("noop_with_empty_axes");
  if (axes.empty() && !empty_is_none) axes = axis_range(0, x.rank());
  const Value result = reduce(x, axes);
  return {node.integer("keepdims").value_or(1) != 0 ? result : ops::squeeze(result, axes)};
}

template <Op op>
Value by(Value x, const Axes& axes) {
  return ops::reduce(op, x, axes);
}

/// ONNX leaves the mean of nothing open. Exports of EmbeddingBag count on ONNX Runtime's 0.
Value mean(Value x, const Axes& axes) {
  Dim least = 1;
  for (const int64_t axis : axes) least = min(least, x.dim(ops::checked_axis(axis, x.rank())));
  const Value result = ops::mean(x, axes);
  if (least == 1) return result;
  const Value any = ops::cast(ops::sizes(x.graph(), {least}, {}), DType::Bool);
  return ops::select(any, result, ops::scalar_like(x, 0));
}

Value sum_square(Value x, const Axes& axes) { return ops::sum(x * x, axes); }
Value l1(Value x, const Axes& axes) { return ops::sum(ops::abs(x), axes); }
Value l2(Value x, const Axes& axes) { return ops::sqrt(sum_square(x, axes)); }
Value log_sum(Value x, const Axes& axes) { return ops::log(ops::sum(x, axes)); }

/// A reduction that only floats have. On integers, its result is rounded toward zero.
template <Value (*reduce)(Value, const Axes&)>
Value as_reals(Value x, const Axes& axes) {
  return ops::cast(reduce(is_integer(x.dtype()) ? ops::cast(x, DType::F64) : x, axes), x.dtype());
}

Values log_cum_sum_exp(NodeReader& node) {
  return {ops::log_cum_sum_exp(node.input(0), node.integer("axis").value_or(0))};
}

}  // namespace

const OperatorTable reduction_operators{
    {"LogCumSumExp", log_cum_sum_exp},
    {"ReduceL1", reduction<l1>},
    {"ReduceL2", reduction<as_reals<l2>>},
    {"ReduceLogSum", reduction<as_reals<log_sum>>},
    {"ReduceLogSumExp", reduction<as_reals<ops::log_sum_exp>>},
    {"ReduceMax", reduction<by<Op::Max>>},
    {"ReduceMean", reduction<mean>},
    {"ReduceMin", reduction<by<Op::Min>>},
    {"ReduceProd", reduction<by<Op::Mul>>},
    {"ReduceSum", reduction<ops::sum, 13>},
    {"ReduceSumSquare", reduction<sum_square>},
};

}  // namespace trivet::onnx
