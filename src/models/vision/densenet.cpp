// DenseNet as published: a layer reads all before it in its block. In TVM's, it reads the last.
#include <map>

#include "models/vision/families.h"
#include "models/vision/layers.h"

namespace trivet::models {
namespace {

Value dense_layer(Layers& net, const std::string& place, Value x, int64_t growth) {
  Value y = net.conv("conv2d_1_" + place, net.norm_relu("batch_1_" + place, x), {4 * growth});
  y = net.conv("conv2d_2_" + place, net.norm_relu("batch_2_" + place, y), {growth, padded(3)});
  return net.concat("concat_" + place, {x, y});
}

Value transition(Layers& net, const std::string& place, Value x) {
  x = net.conv("conv_t_" + place, net.norm_relu("batch_t_" + place, x), {channels(x) / 2});
  return net.average_pool("pool_t_" + place, x, inside(2, 2));
}

}  // namespace

Graph densenet(const CompileOptions& options, int depth) {
  const std::map<int, std::array<int, 4>> counts{{121, {6, 12, 24, 16}},
                                                 {161, {6, 12, 36, 24}},
                                                 {169, {6, 12, 32, 32}},
                                                 {201, {6, 12, 48, 32}}};
  const int64_t growth = depth == 161 ? 48 : 32;
  Layers net(options, {1, 3, 224, 224});
  Value x = net.norm_relu("batch1", net.conv("conv1", net.input(), {2 * growth, padded(7, 2)}));
  x = net.max_pool("pool1", x, padded(3, 2));
  for (int block = 0; block < 4; ++block) {
    if (block > 0) x = transition(net, std::to_string(block - 1), x);
    for (int i = 0; i < counts.at(depth)[block]; ++i)
      x = dense_layer(net, fmt::format("{}_{}", block, i), x, growth);
  }
  x = net.global_average("pool2", net.norm_relu("batch2", x));
  x = net.dense("dense", x, net.classes(), 1);
  return std::move(net).finish(x);
}

}  // namespace trivet::models
