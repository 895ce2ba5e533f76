// A perceptron of three layers, for 28 by 28 images.
#include "models/vision/families.h"
#include "models/vision/layers.h"

namespace trivet::models {

Graph mlp(const CompileOptions& options) {
  Layers net(options, {1, 1, 28, 28}, Layers::Layout::Fixed);
  Value x = net.flatten(net.whole_input());
  x = net.relu("fc1", net.dense("fc1", x, 128));
  x = net.relu("fc2", net.dense("fc2", x, 64));
  x = net.softmax(net.dense("fc3", x, net.classes(10)));
  return std::move(net).finish(x);
}

}  // namespace trivet::models
