// The deep Q-network, which values each action from four frames of a game.
#include "models/vision/families.h"
#include "models/vision/layers.h"

namespace trivet::models {

Graph dqn(const CompileOptions& options) {
  Layers net(options, {1, 4, 84, 84});
  Value x = net.relu("conv1", net.conv("conv1", net.whole_input(), {32, inside(8, 4), Bias::Yes}));
  x = net.relu("conv2", net.conv("conv2", x, {64, inside(4, 2), Bias::Yes}));
  x = net.relu("conv3", net.conv("conv3", x, {64, inside(3), Bias::Yes}));
  x = net.relu("dense1", net.dense("dense1", net.flatten(x), 512));
  x = net.dense("dense2", x, net.choices().count("num_actions", 18));
  return std::move(net).finish(x);
}

}  // namespace trivet::models
