#include "models/encoders/blocks.h"

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

/// Of the layer that ends a branch. With a stronger one, random attention soon makes all tokens
/// alike.
constexpr double branch_gain = 0.1;

}  // namespace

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
  const Value query = project(names.query, mask.select(inputs.query));
  const Value key = project(names.key, inputs.key);
  const Value value = project(names.value, inputs.value);
  layer.layer(names.query.substr(0, names.query.rfind('.')), "Attention");
  const Value attended = ops::merge_heads(ops::attention(query, key, value, mask.options).result);
  return rejoin(layer, names.output, names.norm, settings.norm, attended,
                mask.select(inputs.residual));
}

Value feed_forward_block(const Module& layer, const FeedForwardNames& names,
                         const LayerSettings& settings, Value x) {
  const Value inner = layer.dense(names.inner, x, settings.inner_width, settings.activation);
  return rejoin(layer, names.output, names.norm, settings.norm, inner, x);
}

Value first_token(const Module& head, Value states) {
  head.layer("first_token", "Slice");
  states.graph().check({states.dim(1) - 1, "the sequence has no first token"});
  return ops::squeeze(ops::narrow(states, 1, 0, 1), {1});
}

}  // namespace trivet::models
