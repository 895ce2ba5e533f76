// ResNet version 2, with activations before the convolutions, as TVM's `relay.testing` has it.
#include <array>

#include "ops/activations.h"
#include "ops/layers.h"
#include "ops/shaping.h"
#include "zoo/vision.h"

namespace trivet::zoo {
namespace {

constexpr double epsilon = 2e-5;

/// A square window that keeps the size, but for its stride.
Window square(int64_t size, int64_t stride) {
  return {Dims(2, size), Dims(2, stride), Dims(2, 1), Dims(2, size / 2), Dims(2, size / 2)};
}

Value conv(Network& net, const std::string& name, Value x, int64_t out, const Window& window,
           double gain = 2) {
  net.layer(name, "Conv");
  const int64_t in = x.size(1).value();
  const int64_t size = window.size[0].value();
  const Value weights =
      net.weight(name + "_weight", {out, in, size, size}, weight_range(in * size * size, gain));
  return ops::convolution(x, weights, {}, window, 1);
}

ops::BatchNormWeights norm_weights(Network& net, const std::string& name, int64_t channels) {
  net.layer(name, "BatchNorm");
  return {net.weight(name + "_gamma", {channels}, scales),
          net.weight(name + "_beta", {channels}, shifts),
          net.weight(name + "_moving_mean", {channels}, shifts),
          net.weight(name + "_moving_var", {channels}, scales)};
}

Value norm_relu(Network& net, const std::string& name, Value x) {
  x = ops::batch_norm(x, norm_weights(net, name, x.size(1).value()), epsilon);
  net.layer(name + "_relu", "Relu");
  return ops::relu(x);
}

Value stem(Network& net, Value x) {
  ops::BatchNormWeights weights = norm_weights(net, "bn_data", 3);
  weights.gamma = {};  // It is a parameter, but is not applied.
  x = ops::conform(x, {x.size(0), 3, x.size(2), x.size(3)}, "the input");
  x = ops::batch_norm(x, weights, epsilon);
  x = norm_relu(net, "bn0", conv(net, "conv0", x, 64, square(7, 2), 1));
  net.layer("pool0", "MaxPool");
  return ops::max_pool(x, square(3, 2), ops::Rounding::Down);
}

Value bottleneck(Network& net, const std::string& name, Value x, int64_t width, int64_t stride) {
  const Value active = norm_relu(net, name + "_bn1", x);
  Value y = conv(net, name + "_conv1", active, width / 4, square(1, stride));
  y = conv(net, name + "_conv2", norm_relu(net, name + "_bn2", y), width / 4, square(3, 1));
  // A weak branch keeps sixteen sums in a row from blowing up.
  y = conv(net, name + "_conv3", norm_relu(net, name + "_bn3", y), width, square(1, 1), 0.1);
  if (x.size(1) != width) x = conv(net, name + "_sc", active, width, square(1, stride), 1.5);
  net.layer(name + "_sum", "Add");
  return y + x;
}

}  // namespace

Graph resnet50(const CompileOptions& options) {
  Network net(options, {{"data", DType::F32, std::vector<Size>{1, 3, 224, 224}}});
  Value x = stem(net, net.input("data"));
  constexpr std::array units{3, 4, 6, 3};
  for (size_t stage = 0; stage < units.size(); ++stage) {
    for (int unit = 0; unit < units[stage]; ++unit) {
      const std::string name = fmt::format("stage{}_unit{}", stage + 1, unit + 1);
      x = bottleneck(net, name, x, 256 << stage, stage > 0 && unit == 0 ? 2 : 1);
    }
  }
  x = norm_relu(net, "bn1", x);
  net.layer("pool1", "GlobalAveragePool");
  x = net.dense("fc1_", ops::flatten(ops::global_average_pool(x), 1), 2048, 1000, 1);
  net.layer("softmax", "Softmax");
  return std::move(net).finish({{"output", ops::softmax(x, {-1})}});
}

}  // namespace trivet::zoo
