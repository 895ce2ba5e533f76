// ResNet version 2, with activations before the convolutions.
#include <map>

#include "models/vision/families.h"
#include "models/vision/layers.h"

namespace trivet::models {
namespace {

constexpr BatchNorm norm{.epsilon = 2e-5};
/// A weak branch keeps dozens of sums in a row from blowing up.
constexpr double branch_gain = 0.1;

/// A unit's main branch.
using Branch = Value (*)(Layers& net, const std::string& name, Value x, int64_t width,
                         int64_t stride);

Value basic(Layers& net, const std::string& name, Value x, int64_t width, int64_t stride) {
  x = net.norm_relu(name + "_bn2", net.conv(name + "_conv1", x, {width, padded(3, stride)}), norm);
  return net.conv(name + "_conv2", x, {width, padded(3), Bias::No, branch_gain});
}

Value bottleneck(Layers& net, const std::string& name, Value x, int64_t width, int64_t stride) {
  x = net.conv(name + "_conv1", x, {width / 4, inside(1, stride)});
  x = net.conv(name + "_conv2", net.norm_relu(name + "_bn2", x, norm), {width / 4, padded(3)});
  x = net.norm_relu(name + "_bn3", x, norm);
  return net.conv(name + "_conv3", x, {width, inside(1), Bias::No, branch_gain});
}

struct Design {
  int64_t stem_width;
  Branch branch;
  int64_t first_width;  ///< It doubles from one stage to the next.
  std::vector<int> units;
};

Design four_stages(int depth) {
  const std::map<int, std::vector<int>> units{{18, {2, 2, 2, 2}},
                                              {34, {3, 4, 6, 3}},
                                              {50, {3, 4, 6, 3}},
                                              {101, {3, 4, 23, 3}},
                                              {152, {3, 8, 36, 3}}};
  if (depth < 50) return {64, basic, 64, units.at(depth)};
  return {64, bottleneck, 256, units.at(depth)};
}

/// The narrow network for CIFAR.
Design three_stages(int depth) {
  require<InputError>(depth % 6 == 2, "three stages need a depth of 6n + 2, which {} is not",
                      depth);
  return {16, basic, 16, std::vector(3, depth / 6)};
}

Value stem(Layers& net, int64_t width) {
  Value x = net.norm("bn_data", net.input(), {.epsilon = norm.epsilon, .scale = false});
  if (net.choices().pick("stem", {"7x7", "3x3"}) == "3x3")
    return net.conv("conv0", x, {width, padded(3), Bias::No, 1});
  x = net.norm_relu("bn0", net.conv("conv0", x, {width, padded(7, 2), Bias::No, 1}), norm);
  return net.max_pool("pool0", x, padded(3, 2));
}

Value stage(Layers& net, Value x, const Design& design, size_t number) {
  const int64_t width = design.first_width << number;
  for (int unit = 0; unit < design.units[number]; ++unit) {
    const std::string name = fmt::format("stage{}_unit{}", number + 1, unit + 1);
    const int64_t stride = number > 0 && unit == 0 ? 2 : 1;
    const Value active = net.norm_relu(name + "_bn1", x, norm);
    const Value y = design.branch(net, name, active, width, stride);
    if (unit == 0) x = net.conv(name + "_sc", active, {width, inside(1, stride), Bias::No, 1.5});
    net.layer(name + "_sum", "Add");
    x = y + x;
  }
  return x;
}

}  // namespace

Graph resnet(const CompileOptions& options, int depth) {
  Layers net(options, {1, 3, 224, 224});
  const bool four = net.choices().pick("stages", {"4", "3"}) == "4";
  const Design design = four ? four_stages(depth) : three_stages(depth);
  Value x = stem(net, design.stem_width);
  for (size_t number = 0; number < design.units.size(); ++number) x = stage(net, x, design, number);
  x = net.global_average("pool1", net.norm_relu("bn1", x, norm));
  x = net.softmax(net.dense("fc1", x, net.classes(), 1));
  return std::move(net).finish(x);
}

}  // namespace trivet::models
