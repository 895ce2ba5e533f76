// Which layers a quantised model loses most in.
#pragma once

#include <functional>
#include <vector>

#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

struct LayerLoss {
  Source layer;
  double share;  ///< Of the squared error that all the layers add to the outputs, from 0 to 1.
};

using RunModel = std::function<std::vector<Tensor>(const Model&, const std::vector<Tensor>&)>;

/// Rounds one layer at a time as `options.precision` asks, and sees how far the outputs move. All
/// runs share one compiled model, which has each layer in both forms. The largest come first.
std::vector<LayerLoss> find_layer_losses(Graph graph, CompileOptions options,
                                         std::vector<Tensor> inputs, const RunModel& run);

}  // namespace trivet
