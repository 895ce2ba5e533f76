#include "models/layers/activations.h"

#include "ops/math/math.h"
#include "ops/nn/activations.h"

namespace trivet::models {
namespace {

constexpr Activation tanh_gelu_activation{"Gelu", ops::gelu_tanh};
constexpr Activation swish_activation{"Swish", [](Value x) { return ops::swish(x, 1); }};

Value leaky_relu(Value x) { return ops::leaky_relu(x, ops::scalar_like(x, 0.01)); }
Value relu6(Value x) { return ops::clip(x, ops::scalar_like(x, 0), ops::scalar_like(x, 6)); }

}  // namespace

const Activation gelu_activation{"Gelu", ops::gelu};
const Activation relu_activation{"Relu", ops::relu};
const Activation tanh_activation{"Tanh", ops::tanh};

const std::map<std::string, Activation>& activations() {
  static const std::map<std::string, Activation> all{
      {"gelu", gelu_activation},
      {"gelu_python", gelu_activation},
      {"gelu_accurate", tanh_gelu_activation},
      {"gelu_new", tanh_gelu_activation},
      {"gelu_fast", tanh_gelu_activation},
      {"gelu_pytorch_tanh", tanh_gelu_activation},
      {"gelu_python_tanh", tanh_gelu_activation},
      {"hardswish", {"HardSwish", ops::hard_swish}},
      {"leaky_relu", {"LeakyRelu", leaky_relu}},
      {"linear", {"Identity", [](Value x) { return x; }}},
      {"mish", {"Mish", ops::mish}},
      {"quick_gelu", {"Swish", [](Value x) { return ops::swish(x, 1.702); }}},
      {"relu", relu_activation},
      {"relu6", {"Clip", relu6}},
      {"sigmoid", {"Sigmoid", ops::sigmoid}},
      {"silu", swish_activation},
      {"swish", swish_activation},
      {"tanh", tanh_activation},
  };
  return all;
}

Activation read_activation(const Json& name) {
  std::vector<std::string> names;
  for (const auto& [known, activation] : activations()) {
    if (known == name.text()) return activation;
    names.push_back(known);
  }
  name.refuse("one of " + list_names(names));
}

}  // namespace trivet::models
