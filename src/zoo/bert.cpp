// BERT-base, with the parameter names and layouts of `transformers.BertModel`.
#include <limits>

#include "ops/activations.h"
#include "ops/attention.h"
#include "ops/layers.h"
#include "ops/math.h"
#include "ops/shaping.h"
#include "zoo/network.h"

namespace trivet::zoo {
namespace {

constexpr int64_t vocabulary = 30522;
constexpr int64_t positions = 512;
constexpr int64_t token_types = 2;
constexpr int64_t layers = 12;
constexpr int64_t width = 768;
constexpr int64_t heads = 12;
constexpr int64_t inner_width = 3072;
constexpr double epsilon = 1e-12;

/// Of the layer that ends a branch. With a stronger one, random attention soon makes all tokens
/// alike.
constexpr double branch_gain = 0.1;

Value norm(Network& net, const std::string& name, Value x) {
  net.layer(name, "LayerNorm");
  const Value scale = net.weight(name + ".weight", {width}, scales);
  return ops::layer_norm(x, scale, net.weight(name + ".bias", {width}, shifts), -1, epsilon).result;
}

Value table(Network& net, const std::string& name, int64_t rows) {
  net.layer(name, "Embedding");
  return net.weight(name + ".weight", {rows, width}, shifts);
}

Value embed(Network& net, Value ids) {
  const Value words = ops::take(table(net, "embeddings.word_embeddings", vocabulary), ids, 0);
  const Value type_table = table(net, "embeddings.token_type_embeddings", token_types);
  const Value types = ops::conform(net.input("token_type_ids"), ids.shape(), "token_type_ids");
  const Value typed = words + ops::take(type_table, types, 0);
  const Value places = table(net, "embeddings.position_embeddings", positions);
  const Dim& length = ids.size(1);
  net.graph().check({positions - length,
                     "the sequence has {} tokens, and the model takes at most {}",
                     {length, positions}});
  return norm(net, "embeddings.LayerNorm", typed + ops::narrow(places, 0, 0, length));
}

/// What to add to the scores: nothing for a token, and the lowest float for padding.
Value score_bias(Network& net, Value ids) {
  net.layer("attention_mask", "Mask");
  const Value mask = ops::conform(net.input("attention_mask"), ids.shape(), "attention_mask");
  const Value zero = ops::scalar(net.graph(), make_scalar(DType::F32, 0));
  const Value lowest = ops::scalar_like(zero, std::numeric_limits<float>::lowest());
  return ops::unsqueeze(ops::select(ops::cast(mask, DType::Bool), zero, lowest), {1, 2});
}

Value self_attention(Network& net, const std::string& name, Value x, Value bias) {
  const auto project = [&](const std::string& role) {
    return ops::split_heads(net.dense(name + role, x, width, width, 1), heads);
  };
  const Value query = project(".query.");
  const Value key = project(".key.");
  const Value value = project(".value.");
  net.layer(name, "Attention");
  return ops::merge_heads(ops::attention(query, key, value, {.bias = bias}).result);
}

/// Projects a branch back to the model's width, adds the branch's input and normalises.
Value rejoin(Network& net, const std::string& name, Value branch, Value x) {
  const Value y = net.dense(name + ".dense.", branch, branch.size(-1).value(), width, branch_gain);
  return norm(net, name + ".LayerNorm", y + x);
}

Value encoder_layer(Network& net, const std::string& name, Value x, Value bias) {
  const Value attended = self_attention(net, name + ".attention.self", x, bias);
  x = rejoin(net, name + ".attention.output", attended, x);
  const Value inner = net.dense(name + ".intermediate.dense.", x, width, inner_width, 1);
  net.layer(name + ".intermediate", "Gelu");
  return rejoin(net, name + ".output", ops::gelu(inner), x);
}

Value pool(Network& net, Value x) {
  net.layer("pooler", "FirstToken");
  const Value first = ops::take(x, ops::scalar(net.graph(), make_integer(DType::I64, 0)), 1);
  const Value y = net.dense("pooler.dense.", first, width, width, 1);
  net.layer("pooler.activation", "Tanh");
  return ops::tanh(y);
}

}  // namespace

Graph bert_base(const CompileOptions& options) {
  const std::vector<Size> shape{"batch", "seq"};
  Network net(options, {{"input_ids", DType::I64, shape},
                        {"attention_mask", DType::I64, shape},
                        {"token_type_ids", DType::I64, shape}});
  const Value ids = net.input("input_ids");
  Value x = embed(net, ids);
  const Value bias = score_bias(net, ids);
  for (int64_t i = 0; i < layers; ++i) {
    x = encoder_layer(net, fmt::format("encoder.layer.{}", i), x, bias);
  }
  const Value pooled = pool(net, x);
  return std::move(net).finish({{"last_hidden_state", x}, {"pooler_output", pooled}});
}

}  // namespace trivet::zoo
