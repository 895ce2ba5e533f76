// MobileNet version 1: depthwise and pointwise convolutions in turn.
#include "models/vision/families.h"
#include "models/vision/layers.h"

namespace trivet::models {

Graph mobilenet(const CompileOptions& options) {
  constexpr std::array widths{64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024};
  Layers net(options, {1, 3, 224, 224});
  Value x = net.conv("conv_block_1_conv", net.input(), {32, padded(3, 2)});
  x = net.norm_relu("conv_block_1_bn", x);
  for (size_t i = 0; i < widths.size(); ++i) {
    const std::string name = fmt::format("separable_conv_block_{}", i + 1);
    const int64_t stride = i > 0 && widths[i] > widths[i - 1] ? 2 : 1;
    x = net.norm_relu(name + "_bn1", net.depthwise(name, x, padded(3, stride)));
    x = net.norm_relu(name + "_bn2", net.conv(name + "_conv2", x, {widths[i]}));
  }
  x = net.softmax(net.dense("fc", net.global_average("pool", x), net.classes()));
  return std::move(net).finish(x);
}

}  // namespace trivet::models
