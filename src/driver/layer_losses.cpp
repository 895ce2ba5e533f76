#include "driver/layer_losses.h"

#include <algorithm>
#include <cmath>

#include "driver/backends.h"
#include "driver/comparison.h"
#include "driver/compile.h"
#include "driver/pipeline.h"
#include "ir/primitives/builder.h"
#include "passes/optimize/quantise_convs.h"

namespace trivet {
namespace {

/// The graph with one more input: the number of the layer to round. `layers` gets their sources.
Graph with_a_switch(const Graph& graph, Quantisation how, std::vector<LayerLoss>& layers) {
  how.choose = [&](Value exact, Value rounded) {
    constexpr const char* name = "<rounded layer>";
    Value chosen = exact.graph().find_input(name);
    if (!chosen) chosen = exact.graph().input(name, {DType::I64, {}});
    const Value number = ops::scalar_like(chosen, static_cast<double>(layers.size()));
    layers.push_back({exact->source, 0});
    return ops::apply(Op::Select, {ops::apply(Op::Equal, {chosen, number}), rounded, exact});
  };
  return quantise_layers(remove_dead_nodes(quantise_convs(graph, how)), how);
}

/// Each output counts alike, whatever its size and its scale.
double squared_error(const std::vector<Tensor>& outputs, const std::vector<Tensor>& exact) {
  double total = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    const double error = std::min(compare("", outputs[i], exact[i], {}).relative_error, 1e3);
    total += error * error;
  }
  return total;
}

}  // namespace

std::vector<LayerLoss> find_layer_losses(Graph graph, CompileOptions options,
                                         std::vector<Tensor> inputs, const RunModel& run) {
  const std::unique_ptr<Backend> backend = make_backend(options);
  const std::optional<Quantisation> how = quantisation_for(options.precision, *backend);
  if (!how) return {};
  options.precision = Precision::Own;
  options.cache = false;
  std::vector<LayerLoss> layers;
  graph = with_a_switch(optimize(std::move(graph), *backend, Settings::of(options)), *how, layers);
  if (layers.empty()) return {};
  const Model model = compile(std::move(graph), options);
  const Tensor chosen = inputs.emplace_back(DType::I64, std::vector<int64_t>());
  const auto outputs_rounding = [&](int64_t layer) {
    chosen.values<int64_t>()[0] = layer;
    return run(model, inputs);
  };
  const std::vector<Tensor> exact = outputs_rounding(-1);
  double total = 0;
  for (int64_t i = 0; i < std::ssize(layers); ++i)
    total += layers[i].share = squared_error(outputs_rounding(i), exact);
  for (LayerLoss& layer : layers) layer.share = total > 0 ? layer.share / total : 0;
  std::ranges::sort(layers, std::greater(), &LayerLoss::share);
  return layers;
}

}  // namespace trivet
