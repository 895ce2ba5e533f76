#include "models/encoders/blocks.h"

#include <limits>
#include <map>

#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

/// Of the layer that ends a branch. With a stronger one, random attention soon makes all tokens
/// alike.
constexpr double branch_gain = 0.1;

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

Mask padding_mask(Value kept) {
  const Value zero = ops::scalar(kept.graph(), make_scalar(DType::F32, 0));
  const Value lowest = ops::scalar_like(zero, std::numeric_limits<float>::lowest());
  return {.bias = ops::unsqueeze(ops::select(kept, zero, lowest), {1, 2})};
}

Mask causal_mask(Value ids, Value kept) {
  const Value keys = ops::iota(ids.graph(), ids.dim(1));
  const Value earlier = ops::less(keys, ops::unsqueeze(keys, {1}) + 1);
  return {.visible = kept ? ops::apply(Op::And, {earlier, ops::unsqueeze(kept, {1, 2})}) : earlier};
}

Value rejoin(const Module& block, const std::string& dense, const std::string& norm, Norm epsilon,
             Value branch, Value residual) {
  const Value y = block.dense(dense, branch, width_of(residual), branch_gain);
  return block.norm(norm, y + residual, epsilon);
}

Value attention_block(const Module& layer, const AttentionNames& names,
                      const LayerSettings& settings, const AttentionInputs& inputs,
                      const Mask& mask) {
  const int64_t width = width_of(inputs.residual);
  require(width % settings.heads == 0, "config.json splits a width of {} into {} heads", width,
          settings.heads);
  const auto project = [&](const std::string& name, Value x) {
    return ops::split_heads(layer.dense(name, x, width), settings.heads);
  };
  const Value query = project(names.query, inputs.query);
  const Value key = project(names.key, inputs.key);
  const Value value = project(names.value, inputs.value);
  layer.layer(names.query.substr(0, names.query.rfind('.')), "Attention");
  const Value attended = ops::merge_heads(ops::attention(query, key, value, mask).result);
  return rejoin(layer, names.output, names.norm, settings.norm, attended, inputs.residual);
}

Value feed_forward_block(const Module& layer, const FeedForwardNames& names,
                         const LayerSettings& settings, Value x) {
  const Value inner = layer.dense(names.inner, x, settings.inner_width, settings.activation);
  return rejoin(layer, names.output, names.norm, settings.norm, inner, x);
}

void limit_length(Value ids, int64_t most) {
  const Dim& length = ids.dim(1);
  ids.graph().check({most - length,
                     "the sequence has {} tokens, and the model takes at most {}",
                     {length, most}});
}

Value embed_positions(Value table, Value ids, int64_t first) {
  limit_length(ids, table.dim(0).value() - first);
  return ops::narrow(table, 0, first, ids.dim(1));
}

Value first_token(const Module& head, Value states) {
  head.layer("first_token", "Slice");
  states.graph().check({states.dim(1) - 1, "the sequence has no first token"});
  return ops::squeeze(ops::narrow(states, 1, 0, 1), {1});
}

}  // namespace trivet::models
