// VGG: stages of 3 by 3 convolutions, and three dense layers.
#include <map>

#include "models/vision/families.h"
#include "models/vision/layers.h"

namespace trivet::models {

Graph vgg(const CompileOptions& options, int depth) {
  const std::map<int, std::array<int, 5>> counts{
      {11, {1, 1, 2, 2, 2}}, {13, {2, 2, 2, 2, 2}}, {16, {2, 2, 3, 3, 3}}, {19, {2, 2, 4, 4, 4}}};
  constexpr std::array widths{64, 128, 256, 512, 512};
  Layers net(options, {1, 3, 224, 224});
  const bool norms = net.choices().pick("batch_norm", {"false", "true"}) == "true";
  Value x = net.whole_input();
  for (size_t stage = 0; stage < widths.size(); ++stage) {
    for (int i = 0; i < counts.at(depth)[stage]; ++i) {
      const std::string place = fmt::format("{}_{}", stage + 1, i + 1);
      x = net.conv("conv" + place, x, {widths[stage], padded(3), Bias::Yes});
      x = norms ? net.norm_relu("bn" + place, x) : net.relu("conv" + place, x);
    }
    x = net.max_pool(fmt::format("pool{}", stage + 1), x, inside(2, 2));
  }
  x = net.relu("fc6", net.dense("fc6", net.flatten(x), 4096));
  x = net.relu("fc7", net.dense("fc7", x, 4096));
  // Each pool has raised the mean square, and the softmax should not saturate.
  x = net.softmax(net.dense("fc8", x, net.classes(), 0.1));
  return std::move(net).finish(x);
}

}  // namespace trivet::models
