#include "driver/layer_losses.h"

#include <algorithm>

#include "driver/backends.h"
#include "driver/pipeline.h"
#include "passes/optimize/quantise_convs.h"

namespace trivet {
std::vector<LayerLoss> find_layer_losses(Graph graph, CompileOptions options,
                                         std::vector<Tensor> inputs,
                                         const LayerSwitch::RunModel& run) {
  const std::unique_ptr<Backend> backend = make_backend(options);
  const std::optional<Quantisation> how = quantisation_for(options.precision, *backend);
  if (!how) return {};
  options.precision = Precision::Own;
  graph = optimize(std::move(graph), *backend, Settings::of(options));
  const auto quantise = [&](const Quantisation& each) {
    return quantise_layers(remove_dead_nodes(quantise_convs(graph, each)), each);
  };
  const LayerSwitch model(quantise, *how, options, {std::move(inputs)}, run);
  std::vector<LayerLoss> layers;
  double total = 0;
  for (int64_t i = 0; const LayerSwitch::Layer& layer : model.layers()) {
    total += layers.emplace_back(layer.source, model.loss(i, i + 1)).share;
    ++i;
  }
  for (LayerLoss& layer : layers) layer.share = total > 0 ? layer.share / total : 0;
  std::ranges::sort(layers, std::greater(), &LayerLoss::share);
  return layers;
}

}  // namespace trivet
