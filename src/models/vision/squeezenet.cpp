// SqueezeNet, with a padded first layer and pools that round down.
#include <algorithm>

#include "models/vision/families.h"
#include "models/vision/layers.h"

namespace trivet::models {
namespace {

Value conv_relu(Layers& net, const std::string& name, Value x, int64_t width, const Window& window,
                double gain = 2) {
  return net.relu(name, net.conv(name, x, {width, window, Bias::Yes, gain}));
}

Value fire(Layers& net, const std::string& name, Value x, int64_t width) {
  x = conv_relu(net, name + "_input_conv", x, width, inside(1));
  return net.concat(name, {conv_relu(net, name + "_left_conv", x, 4 * width, inside(1)),
                           conv_relu(net, name + "_right_conv", x, 4 * width, padded(3))});
}

}  // namespace

Graph squeezenet(const CompileOptions& options, int minor_version) {
  const bool first = minor_version == 0;
  const std::array pool_before = first ? std::array{1, 4, 8} : std::array{1, 3, 5};
  Layers net(options, {1, 3, 224, 224});
  Value x = conv_relu(net, "conv1", net.input(), first ? 96 : 64, padded(first ? 7 : 3, 2));
  for (int64_t number = 1; number <= 8; ++number) {
    const std::string name = fmt::format("fire{}", number);
    if (std::ranges::count(pool_before, number) > 0)
      x = net.max_pool(name + "_pool", x, inside(3, 2));
    x = fire(net, name, x, (number + 1) / 2 * 16);
  }
  x = conv_relu(net, "conv_final", x, net.classes(), inside(1), 0.5);
  x = net.softmax(net.global_average("pool", x));
  return std::move(net).finish(x);
}

}  // namespace trivet::models
