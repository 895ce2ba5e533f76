// Layers that take a sequence in pieces, and hand a state from one piece to the next.
#include "frontend/onnx/ops/standard/families.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/nn/attention.h"
#include "ops/nn/layers.h"
#include "ops/nn/recurrent.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

/// Both layers take it as input 3. It starts as zeros.
Value past_state(NodeReader& node, const Dims& shape) {
  const Value past = node.optional_input(3);
  return past ? ops::conform(past, shape, "past_state")
              : ops::broadcast_to(ops::scalar_like(node.input(0), 0), shape);
}

Values causal_conv(NodeReader& node) {
  Value x = node.input(0);
  const Value weights = node.input(1);
  require(x.rank() == 3 && weights.rank() == 3 && weights.dim(1) == 1,
          "it takes [batch, channels, length] and [channels, 1, taps], not {} and {}", x.type(),
          weights.type());
  const Integers shape = numbers(weights.shape(), "the weight's shape");
  const int64_t dilation = node.opset() >= 29 ? node.integer("dilation").value_or(1) : 1;
  require(dilation >= 1 && shape[2] >= 1, "a window cannot have {} taps that are {} apart",
          shape[2], dilation);
  const std::string_view activation = node.text("activation").value_or("none");
  require(activation == "none" || activation == "silu" || activation == "swish",
          "activation is {}, not \"none\", \"silu\" or \"swish\"", quote(activation));

  x = ops::conform(x, {x.dim(0), shape[0], x.dim(2)}, "the input");
  const Dim history = (weights.dim(2) - 1) * dilation;
  const Value all = ops::concat({past_state(node, {x.dim(0), shape[0], history}), x}, 2);
  const Window window{{shape[2]}, {1}, {dilation}, {0}, {0}};
  const Value y = ops::convolution(all, weights, node.optional_input(2), window, shape[0]);
  return {activation == "none" ? y : y * ops::sigmoid(y), ops::narrow(all, 2, x.dim(2), history)};
}

/// An input of [batch, length, width] that has the query's batch and length.
Value along_query(NodeReader& node, size_t index, const std::string& what) {
  const Value x = node.input(index);
  const Value query = node.input(0);
  require(x.rank() == 3 && query.rank() == 3, "{} is {}, and must have 3 axes", what, x.type());
  return ops::upcast(ops::conform(x, {query.dim(0), query.dim(1), x.dim(2)}, what));
}

/// Each head of `x`, as often in a row as makes `heads` of them.
Value repeat_heads(Value x, int64_t heads) {
  const Dim times = heads / x.dim(1);
  require(times * x.dim(1) == heads, "{} heads cannot share {} heads evenly", heads, x.dim(1));
  const Dims rest = part(x.shape(), 2);
  const Value copies =
      ops::broadcast_to(ops::unsqueeze(x, {2}), join({x.dim(0), x.dim(1), times}, rest));
  return ops::reshape(copies, join({x.dim(0), heads}, rest));
}

void read_update_rule(NodeReader& node, int64_t heads, ops::LinearAttention& layer) {
  const std::string_view rule = node.text("update_rule").value_or("gated_delta");
  const bool gated = rule == "gated" || rule == "gated_delta";
  const bool delta = rule == "delta" || rule == "gated_delta";
  require(gated || delta || rule == "linear", "there is no update_rule {}", quote(rule));
  require(gated == static_cast<bool>(node.optional_input(4)), "update_rule {} takes {} decay",
          quote(rule), gated ? "a" : "no");
  require(delta == static_cast<bool>(node.optional_input(5)), "update_rule {} takes {} beta",
          quote(rule), delta ? "a" : "no");
  const Dims& keys = layer.key.shape();
  if (gated) {
    const Value decay = ops::split_heads(along_query(node, 4, "decay"), heads);
    layer.decay = ops::exp(decay.dim(3) == 1 ? decay : ops::broadcast_to(decay, keys));
  }
  if (delta) {
    const Value beta = ops::broadcast_to(along_query(node, 5, "beta"), {keys[0], keys[2], heads});
    layer.rate = ops::split_heads(beta, heads);
  }
}

Values linear_attention(NodeReader& node) {
  node.keep_halves();  // The state may have a type of its own.
  node.ignore("chunk_size");
  const int64_t query_heads = required(node.integer("q_num_heads"), "q_num_heads");
  const int64_t key_heads = required(node.integer("kv_num_heads"), "kv_num_heads");
  const int64_t value_heads = node.opset() >= 29 ? node.integer("v_num_heads").value_or(0) : 0;
  require(value_heads == 0 || query_heads == key_heads,
          "with v_num_heads, there cannot be {} query heads and {} key heads", query_heads,
          key_heads);
  const int64_t heads = value_heads == 0 ? key_heads : value_heads;

  ops::LinearAttention layer{.keep_memories = node.opset() >= 29 && node.output_count() > 2};
  layer.value = ops::split_heads(along_query(node, 2, "value"), heads);
  layer.query = ops::split_heads(along_query(node, 0, "query"), query_heads);
  if (value_heads != 0) layer.query = repeat_heads(layer.query, heads);
  layer.key = repeat_heads(ops::split_heads(along_query(node, 1, "key"), key_heads), heads);
  const Dim width = layer.key.dim(3);
  const Value past = past_state(node, {layer.key.dim(0), heads, width, layer.value.dim(3)});
  layer.memory = ops::upcast(past);
  read_update_rule(node, heads, layer);

  Values results = ops::linear_attention(layer);
  std::optional<double> scale = node.real("scale");
  if (scale == 0) scale.reset();
  const Value y = ops::merge_heads(ops::scale_scores(results[0], scale, width));
  results[0] = ops::cast(y, node.input(0).dtype());
  for (size_t i = 1; i < results.size(); ++i) results[i] = ops::cast(results[i], past.dtype());
  return results;
}

}  // namespace

const OperatorTable streaming_operators{
    {"CausalConvWithState", {causal_conv, "The weights' shape must not be symbolic."}},
    {"LinearAttention", linear_attention},
};

}  // namespace trivet::onnx
