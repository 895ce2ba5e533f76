// Which layers a quantised model loses most in.
#pragma once

#include <vector>

#include "driver/layer_switch.h"

namespace trivet {

struct LayerLoss {
  Source layer;
  double share;  ///< Of the squared error that all the layers add to the outputs, from 0 to 1.
};

/// Rounds one layer at a time as `options.precision` asks, and sees how far the outputs move. All
/// runs share one compiled model, which has each layer in both forms. The largest come first.
std::vector<LayerLoss> find_layer_losses(Graph graph, CompileOptions options,
                                         std::vector<Tensor> inputs,
                                         const LayerSwitch::RunModel& run);

}  // namespace trivet
