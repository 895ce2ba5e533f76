#include "layers.h"

#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/nn/adaptive_pools.h"
#include "ops/nn/attention.h"
#include "ops/nn/layers.h"
#include "ops/nn/normalisation.h"
#include "ops/nn/patches.h"
#include "ops/nn/pool_indices.h"
#include "ops/nn/recurrent.h"
#include "ops/vision/resize.h"
#include "ops/vision/sampling.h"
#include "values.h"

namespace trivet::python {
namespace {

using namespace nb::literals;
using namespace ops;

void bind_windows(nb::module_& m) {
  nb::class_<Window>(m, "Window").def(nb::init<Dims, Dims, Dims, Dims, Dims>());
  nb::enum_<Rounding>(m, "Rounding").value("DOWN", Rounding::Down).value("UP", Rounding::Up);
  m.def("convolution", &convolution, "x"_a, "weights"_a, "bias"_a.none(), "window"_a, "groups"_a);
  m.def("transposed_convolution", &transposed_convolution, "x"_a, "weights"_a, "bias"_a.none(),
        "window"_a, "groups"_a);
  m.def("max_pool", &max_pool);
  m.def("sum_pool", [](Value x, const Window& window) {
    return channels_first(pool(Op::Add, channels_last(x), window));
  });
  m.def("average_pool", &average_pool);
  m.def("adaptive_average_pool", &adaptive_average_pool);
  m.def("adaptive_max_pool", &adaptive_max_pool);
  m.def("max_pool_indices", [](Value x, Value pooled, const Window& window) {
    return max_pool_indices(x, pooled, window, SpaceOrder::RowMajor);
  });
  m.def("add_patches", &add_patches);
}

void bind_norms(nb::module_& m) {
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
  m.def("group_norm", &group_norm, "x"_a, "scale"_a, "bias"_a.none(), "groups"_a, "epsilon"_a);
  m.def("rms_norm", &rms_norm);
  m.def("moments", [](Value x, const Axes& axes) {
    const Moments found = moments(x, axes);
    return Values{found.mean, found.variance};
  });
}

void bind_resampling(nb::module_& m) {
  nb::enum_<Interpolation>(m, "Interpolation")
      .value("NEAREST", Interpolation::Nearest)
      .value("LINEAR", Interpolation::Linear)
      .value("CUBIC", Interpolation::Cubic);
  nb::enum_<Alignment>(m, "Alignment")
      .value("EDGES", Alignment::Edges)
      .value("ENDS", Alignment::Ends);
  nb::enum_<Beyond>(m, "Beyond")
      .value("ZEROS", Beyond::Zeros)
      .value("BORDER", Beyond::Border)
      .value("REFLECTION", Beyond::Reflection);
  nb::class_<Resampling>(m, "Resampling")
      .def("__init__", [](Resampling* self, Interpolation kind, Alignment alignment,
                          double cubic_slope, bool antialias) {
        new (self) Resampling{{kind, cubic_slope}, alignment, Nearest::Down, antialias, antialias};
      });
  m.def("resize_in_steps", &resize_in_steps);
  m.def("grid_sample", [](Value x, Value grid, Interpolation kind, Beyond beyond, bool centres) {
    return grid_sample(x, grid, kind, beyond, centres ? GridEnds::Centres : GridEnds::Edges);
  });
}

/// The cells have their usual activations.
void bind_recurrences(nb::module_& m) {
  nb::class_<Recurrence>(m, "Recurrence")
      .def("__init__", [](Recurrence* self, Value input, Value weights, Value hidden_weights,
                          Value bias, Value hidden_bias, const Values& state, bool backward) {
        new (self)
            Recurrence{input, weights, hidden_weights, bias, hidden_bias, state, {}, backward};
      });
  m.def("rnn_tanh", [](const Recurrence& layer) { return rnn(layer, ops::tanh); });
  m.def("rnn_relu", [](const Recurrence& layer) { return rnn(layer, relu); });
  m.def("gru", [](const Recurrence& layer) { return gru(layer, {sigmoid, ops::tanh, true}); });
  m.def("lstm",
        [](const Recurrence& layer) { return lstm(layer, {sigmoid, ops::tanh, ops::tanh}); });
}

}  // namespace

void bind_layers(nb::module_& m) {
  m.def("dense", &dense, "x"_a, "weights"_a, "bias"_a.none());
  m.def(
      "attention",
      [](Value query, Value key, Value value, Value bias, Value visible,
         std::optional<double> scale, bool causal) {
        const auto after = causal ? std::optional<int64_t>(0) : std::nullopt;
        return attention(query, key, value,
                         {.bias = bias, .visible = visible, .scale = scale, .after = after})
            .result;
      },
      "query"_a, "key"_a, "value"_a, "bias"_a.none(), "visible"_a.none(), "scale"_a.none(),
      "causal"_a = false);
  bind_windows(m);
  bind_norms(m);
  bind_resampling(m);
  bind_recurrences(m);
}

}  // namespace trivet::python
