#include "models/encoders/blocks.h"

#include <limits>
#include <map>

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

/// Of the layer that ends a branch. With a stronger one, random attention soon makes all tokens
/// alike.
constexpr double branch_gain = 0.1;

}  // namespace

Mask padding_mask(Value kept) {
  const Value zero = ops::scalar(kept.graph(), make_scalar(DType::F32, 0));
  const Value lowest = ops::scalar_like(zero, std::numeric_limits<float>::lowest());
  return {.bias = ops::unsqueeze(ops::select(kept, zero, lowest), {1, 2})};
}

Mask causal_mask(Value kept) {
  return {.visible = kept ? ops::unsqueeze(kept, {1, 2}) : kept, .after = 0};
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
