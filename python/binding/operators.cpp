#include <nanobind/stl/string_view.h>

#include "graphs.h"
#include "ops/activations.h"
#include "ops/attention.h"
#include "ops/einsum.h"
#include "ops/layers.h"
#include "ops/math.h"
#include "ops/normalisation.h"
#include "ops/ops.h"
#include "ops/patches.h"
#include "ops/searching.h"
#include "ops/shaping.h"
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
  m.def("pow", &ops::pow);
  m.def("floor_mod", &floor_mod);
  m.def("reduce", [](std::string_view op, Value x, const Axes& axes) {
    return ops::reduce(to_op(op), x, axes);
  });
  m.def("mean", &mean);
  m.def("arg_extreme",
        [](std::string_view op, Value x, int64_t axis) { return arg_extreme(to_op(op), x, axis); });
  m.def("matmul", &matmul);
  m.def("einsum", &einsum);
}

void bind_activations(nb::module_& m) {
  m.def("relu", &relu);
  m.def("leaky_relu", &leaky_relu);
  m.def("clip", &clip, "x"_a, "low"_a.none(), "high"_a.none());
  m.def("sigmoid", &sigmoid);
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
  m.def("take", &take);
}

void bind_layers(nb::module_& m) {
  nb::class_<Window>(m, "Window").def(nb::init<Dims, Dims, Dims, Dims, Dims>());
  nb::enum_<Rounding>(m, "Rounding").value("DOWN", Rounding::Down).value("UP", Rounding::Up);
  m.def("dense", &dense, "x"_a, "weights"_a, "bias"_a.none());
  m.def("convolution", &convolution, "x"_a, "weights"_a, "bias"_a.none(), "window"_a, "groups"_a);
  m.def("transposed_convolution", &transposed_convolution, "x"_a, "weights"_a, "bias"_a.none(),
        "window"_a, "groups"_a);
  m.def("max_pool", &max_pool);
  m.def("average_pool", &average_pool);
  m.def(
      "batch_norm",
      [](Value x, Value gamma, Value beta, Value mean, Value variance, double epsilon) {
        return batch_norm(x, {gamma, beta, mean, variance}, epsilon);
      },
      "x"_a, "gamma"_a.none(), "beta"_a, "mean"_a, "variance"_a, "epsilon"_a);
  m.def(
      "layer_norm",
      [](Value x, Value scale, Value bias, int64_t first_axis, double epsilon) {
        return layer_norm(x, scale, bias, first_axis, epsilon).result;
      },
      "x"_a, "scale"_a, "bias"_a.none(), "first_axis"_a, "epsilon"_a);
  m.def(
      "attention",
      [](Value query, Value key, Value value, Value bias, Value visible,
         std::optional<double> scale) {
        return attention(query, key, value, {bias, visible, scale}).result;
      },
      "query"_a, "key"_a, "value"_a, "bias"_a.none(), "visible"_a.none(), "scale"_a.none());
}

}  // namespace

void bind_operators(nb::module_& module) {
  nb::module_ m = module.def_submodule("ops");
  bind_sources(m);
  bind_arithmetic(m);
  bind_activations(m);
  bind_shaping(m);
  bind_layers(m);
}

}  // namespace trivet::python
