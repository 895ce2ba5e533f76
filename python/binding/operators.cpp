#include <nanobind/stl/string_view.h>

#include "frontend/refuse_where.h"
#include "graphs.h"
#include "layers.h"
#include "ops/control/control.h"
#include "ops/math/einsum.h"
#include "ops/math/math.h"
#include "ops/math/special.h"
#include "ops/math/trigonometry.h"
#include "ops/nn/activations.h"
#include "ops/tensor/patterns.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/selection.h"
#include "ops/tensor/shaping.h"
#include "ops/tensor/subscripts.h"
#include "support/error.h"
#include "values.h"

namespace trivet::python {
namespace {

using namespace nb::literals;
using namespace ops;

/// By its name in the text IR, such as "add".
Op to_op(std::string_view name) {
  for (int i = 0; i < op_count; ++i) {
    if (to_text(static_cast<Op>(i)) == name) return static_cast<Op>(i);
  }
  fail<InputError>("there is no operation {}", quote(name));
}

using MaybeOp = std::optional<std::string>;

std::optional<Op> to_op(const MaybeOp& name) {
  return name ? std::optional(to_op(std::string_view(*name))) : std::nullopt;
}

using Indices = std::vector<std::optional<Value>>;

Values to_values(const Indices& indices) {
  Values values;
  for (const std::optional<Value>& index : indices) values.push_back(index.value_or(Value()));
  return values;
}

void bind_sources(nb::module_& m) {
  m.def("scalar", [](Graph& graph, const std::string& dtype, int64_t value) {
    return scalar(graph, make_integer(parse_dtype(dtype), value));
  });
  m.def("scalar", [](Graph& graph, const std::string& dtype, double value) {
    return scalar(graph, make_scalar(parse_dtype(dtype), value));
  });
  m.def("sizes", &sizes);
  m.def("range", &range);
  m.def("size_min", [](const Dim& a, const Dim& b) { return min(a, b); });
  m.def("size_max", [](const Dim& a, const Dim& b) { return max(a, b); });
  m.def("proves_le", &proves_le);
}

void bind_arithmetic(nb::module_& m) {
  m.def("apply", [](std::string_view op, const Values& x) { return ops::apply(to_op(op), x); });
  m.def("cast", [](Value x, const std::string& dtype) { return ops::cast(x, parse_dtype(dtype)); });
  m.def("bitcast",
        [](Value x, const std::string& dtype) { return ops::bitcast(x, parse_dtype(dtype)); });
  m.def("pow", &ops::pow);
  m.def("floor_mod", &floor_mod);
  m.def("reduce", [](std::string_view op, Value x, const Axes& axes) {
    return ops::reduce(to_op(op), x, axes);
  });
  m.def("mean", &mean);
  m.def("log_sum_exp", &log_sum_exp);
  m.def("scan",
        [](std::string_view op, Value x, int64_t axis) { return scan(to_op(op), x, axis); });
  m.def("arg_extreme",
        [](std::string_view op, Value x, int64_t axis) { return arg_extreme(to_op(op), x, axis); });
  m.def("matmul", &matmul);
  m.def("einsum", &einsum);
}

void bind_functions(nb::module_& m) {
  m.def("reciprocal", &ops::reciprocal);
  m.def("log1p", &ops::log1p);
  m.def("expm1", &ops::expm1);
  m.def("log2", &ops::log2);
  m.def("log10", &ops::log10);
  m.def("erfc", &ops::erfc);
  m.def("refuse_where", &refuse_where);
  m.def("hypot", &ops::hypot);
  m.def("sign", &ops::sign);
  m.def("is_nan", &ops::is_nan);
  m.def("tan", &ops::tan);
  m.def("asin", &ops::asin);
  m.def("acos", &ops::acos);
  m.def("atan2", &ops::atan2);
  m.def("sinh", &ops::sinh);
  m.def("cosh", &ops::cosh);
  m.def("asinh", &ops::asinh);
  m.def("acosh", &ops::acosh);
  m.def("atanh", &ops::atanh);
}

void bind_activations(nb::module_& m) {
  m.def("relu", &relu);
  m.def("leaky_relu", &leaky_relu);
  m.def("clip", &clip, "x"_a, "low"_a.none(), "high"_a.none());
  m.def("sigmoid", &sigmoid);
  m.def("elu", &elu);
  m.def("hard_sigmoid", &hard_sigmoid);
  m.def("hard_swish", &hard_swish);
  m.def("softplus", &softplus);
  m.def("mish", &mish);
  m.def("gelu", &gelu);
  m.def("gelu_tanh", &gelu_tanh);
  m.def("softmax", &softmax);
  m.def("log_softmax", &log_softmax);
}

void bind_shaping(nb::module_& m) {
  m.def("reshape", &reshape_inferring);
  m.def("transpose", &transpose);
  m.def("broadcast_to", &broadcast_to);
  m.def("squeeze", &squeeze);
  m.def("unsqueeze", &unsqueeze);
  m.def("narrow", &narrow);
  m.def("slice_clamped", &slice_clamped);
  m.def("pad", &pad);
  m.def("concat", &concat);
  m.def("reverse", &reverse);
  m.def("tile", &tile);
  m.def("conform", &conform);
  nb::enum_<Border>(m, "Border")
      .value("EDGE", Border::Edge)
      .value("REFLECT", Border::Reflect)
      .value("WRAP", Border::Wrap);
  m.def("pad_with_copies", &pad_with_copies);
  m.def("upper_triangle", &upper_triangle);
  m.def("lower_triangle", &lower_triangle);
}

void bind_picking(nb::module_& m) {
  m.def("take", &take);
  m.def("gather_elements", &gather_elements);
  m.def("nonzero", &nonzero);
  m.def("strided", &strided);
  m.def("subscript", [](Value x, const Indices& at) { return subscript(x, to_values(at)); });
  m.def("assign", [](Value x, const Indices& at, Value updates, const MaybeOp& op) {
    return assign(x, to_values(at), updates, to_op(op));
  });
  m.def("assign_slice", &assign_slice);
  m.def("scatter", [](Value table, Value indices, Value updates, int64_t axis, const MaybeOp& op) {
    return scatter(table, indices, updates, axis, to_op(op));
  });
  m.def("argsort", [](Value x, int64_t axis, bool descending, const std::optional<Dim>& count) {
    return argsort(x, axis, descending ? Order::Descending : Order::Ascending, count);
  });
}

/// Python gets the region's graph, which it must not keep, and the operands as they are seen there.
BranchBody branch_body(const nb::callable& build, const Values& operands) {
  return [&](Region& region) {
    Values captured;
    for (const Value operand : operands) captured.push_back(region.capture(operand));
    const nb::object graph = nb::cast(&region.graph(), nb::rv_policy::reference);
    return nb::cast<Values>(build(graph, captured));
  };
}

void bind_control(nb::module_& m) {
  m.def("read_size", [](Value x) { return read_size(x, Sign::Any); });
  m.def("branch", [](Value condition, const Values& operands, const nb::callable& then,
                     const nb::callable& otherwise) {
    return branch(condition, branch_body(then, operands), branch_body(otherwise, operands));
  });
}

}  // namespace

void bind_operators(nb::module_& module) {
  nb::module_ m = module.def_submodule("ops");
  bind_sources(m);
  bind_arithmetic(m);
  bind_functions(m);
  bind_activations(m);
  bind_shaping(m);
  bind_picking(m);
  bind_control(m);
  bind_layers(m);
}

}  // namespace trivet::python
