// Inception version 3, without the auxiliary classifier.
#include "models/vision/families.h"
#include "models/vision/layers.h"

namespace trivet::models {
namespace {

Value unit(Layers& net, const std::string& name, Value x, const Convolution& conv) {
  x = net.conv(name + "_conv1", x, conv);
  return net.norm_relu(name + "_bn", x, {.epsilon = 2e-5, .scale = false});
}

/// The first of a kind has no number.
std::string numbered(const std::string& name, int number) {
  return number == 0 ? name : fmt::format("{}_{}", name, number);
}

Convolution wide(int64_t width, int64_t size) { return {width, padded({1, size})}; }
Convolution tall(int64_t width, int64_t size) { return {width, padded({size, 1})}; }

enum class Pool : uint8_t { Average, Max };

/// Collects the branches of a block, in the order in which they are concatenated.
class Block {
 public:
  Block(Layers& net, int number, Value x) : net_(net), name_(numbered("mixed", number)), x_(x) {}

  Block& single(const Convolution& conv) { return add(unit(net_, name_ + "_conv", x_, conv)); }

  Block& tower(const std::vector<Convolution>& convs) {
    return add(chain(next_tower(), x_, convs));
  }

  /// A tower that ends in a wide and a tall unit, side by side.
  Block& forked_tower(const std::vector<Convolution>& convs) {
    const std::string name = next_tower();
    const Value x = chain(name, x_, convs);
    add(unit(net_, name + "_mixed_conv", x, wide(384, 3)));
    return add(unit(net_, name + "_mixed_conv_1", x, tall(384, 3)));
  }

  /// Ends a block that keeps the size.
  Value with_projection(Pool pool, int64_t width) {
    const Value x = pool == Pool::Max ? net_.max_pool(name_ + "_pool", x_, padded(3))
                                      : net_.average_pool(name_ + "_pool", x_, padded(3));
    return net_.concat(name_, add(chain(next_tower(), x, {{width}})).branches_);
  }

  /// Ends a block that halves the size.
  Value with_pool() {
    return net_.concat(name_, add(net_.max_pool(name_ + "_pool", x_, inside(3, 2))).branches_);
  }

 private:
  Block& add(Value branch) {
    branches_.push_back(branch);
    return *this;
  }

  std::string next_tower() { return numbered(name_ + "_tower", towers_++); }

  Value chain(const std::string& name, Value x, const std::vector<Convolution>& convs) {
    for (int i = 0; i < std::ssize(convs); ++i)
      x = unit(net_, numbered(name + "_conv", i), x, convs[i]);
    return x;
  }

  Layers& net_;
  std::string name_;
  Value x_;
  Values branches_;
  int towers_ = 0;
};

Value block_a(Block block, int64_t projected) {
  return block.single({64})
      .tower({{48}, {64, padded(5)}})
      .tower({{64}, {96, padded(3)}, {96, padded(3)}})
      .with_projection(Pool::Average, projected);
}

Value block_b(Block block) {
  return block.single({384, inside(3, 2)})
      .tower({{64}, {96, padded(3)}, {96, inside(3, 2)}})
      .with_pool();
}

Value block_c(Block block, int64_t width) {
  return block.single({192})
      .tower({{width}, wide(width, 7), tall(192, 7)})
      .tower({{width}, tall(width, 7), wide(width, 7), tall(width, 7), wide(192, 7)})
      .with_projection(Pool::Average, 192);
}

Value block_d(Block block) {
  return block.tower({{192}, {320, inside(3, 2)}})
      .tower({{192}, wide(192, 7), tall(192, 7), {192, inside(3, 2)}})
      .with_pool();
}

Value block_e(Block block, Pool pool) {
  return block.single({320})
      .forked_tower({{384}})
      .forked_tower({{448}, {384, padded(3)}})
      .with_projection(pool, 192);
}

Value stem(Layers& net) {
  Value x = unit(net, "conv", net.input(), {32, inside(3, 2)});
  x = unit(net, "conv_2", unit(net, "conv_1", x, {32, inside(3)}), {64, padded(3)});
  x = net.max_pool("pool", x, inside(3, 2));
  x = unit(net, "conv_4", unit(net, "conv_3", x, {80}), {192, inside(3)});
  return net.max_pool("pool1", x, inside(3, 2));
}

}  // namespace

Graph inception_v3(const CompileOptions& options) {
  Layers net(options, {1, 3, 299, 299});
  Value x = stem(net);
  int number = 0;
  for (const int64_t projected : {32, 64, 64}) x = block_a({net, number++, x}, projected);
  x = block_b({net, number++, x});
  for (const int64_t width : {128, 160, 160, 192}) x = block_c({net, number++, x}, width);
  x = block_d({net, number++, x});
  for (const Pool pool : {Pool::Average, Pool::Max}) x = block_e({net, number++, x}, pool);
  const int64_t classes = net.classes();
  x = net.product("fc1", net.global_average("global_pool", x), classes, 0.1);
  x = net.softmax(x + net.bias("fc2", classes));  // TVM numbers the layer's two weights apart.
  return std::move(net).finish(x);
}

}  // namespace trivet::models
