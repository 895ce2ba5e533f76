// A perceptron of three layers, for 28 by 28 images.
#include "ops/activations.h"
#include "ops/shaping.h"
#include "zoo/vision.h"

namespace trivet::zoo {

Graph mlp(const CompileOptions& options) {
  Network net(options, {{"data", DType::F32, std::vector<Size>{1, 1, 28, 28}}});
  net.layer("flatten", "Flatten");
  Value x = ops::flatten(net.input("data"), 1);
  x = net.dense("fc1_", x, 784, 128, 2);
  net.layer("relu1", "Relu");
  x = net.dense("fc2_", ops::relu(x), 128, 64, 2);
  net.layer("relu2", "Relu");
  x = net.dense("fc3_", ops::relu(x), 64, 10, 2);
  net.layer("softmax", "Softmax");
  return std::move(net).finish({{"output", ops::softmax(x, {-1})}});
}

}  // namespace trivet::zoo
