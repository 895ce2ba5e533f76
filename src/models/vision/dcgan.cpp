// The generator of DCGAN, which makes a 64 by 64 image of a random vector.
#include "models/vision/families.h"
#include "models/vision/layers.h"
#include "ops/math/math.h"

namespace trivet::models {

Graph dcgan(const CompileOptions& options) {
  constexpr BatchNorm norm{.epsilon = 1e-5 + 1e-12, .scale = false};
  Layers net(options, {1, 100});
  Value x = net.unflatten(net.relu("dense", net.product("dense", net.input(), 16384, 2)), 4);
  for (const std::string name : {"g2", "g3", "g4"}) {
    x = net.transposed_conv(name + "_deconv", x, channels(x) / 2, padded(4, 2));
    x = net.norm_relu(name + "_batch_norm", x, norm);
  }
  x = net.transposed_conv("g5_deconv", x, 3, padded(4, 2));
  net.layer("tanh", "Tanh");
  return std::move(net).finish(ops::tanh(x));
}

}  // namespace trivet::models
