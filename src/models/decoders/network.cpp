#include "models/decoders/network.h"

#include "ir/primitives/block_weights.h"
#include "ops/math/math.h"
#include "ops/nn/normalisation.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

/// Hides the keys after each query's own, and those before its `window`.
ops::AttentionOptions causal(ops::AttentionOptions mask, std::optional<int64_t> window) {
  if (!mask.pages) {
    mask.after = 0;
    if (window) mask.before = *window - 1;
  } else if (window) {
    mask.begins = ops::maximum(mask.begins, mask.ends - ops::dim_like(mask.ends, *window));
  }
  return mask;
}

Value norm(const Module& module, const Decoder& decoder, const std::string& name, Value x) {
  if (name.empty()) return x;
  if (decoder.norm == NormKind::Layer) return module.norm(name, x, decoder.epsilon);
  module.layer(name, "RmsNorm");
  const Value gain = module.weight(name + ".weight", {width_of(x)}, scales);
  return ops::rms_norm(x, -1, decoder.epsilon) *
         (decoder.norm == NormKind::RmsPlusOne ? gain + 1 : gain);
}

Value multiply(const Decoder& decoder, Value x, Value weights) {
  const bool rounds = decoder.rounds_rows && BlockWeights::of(weights);
  return ops::matmul(rounds ? ops::round_blocks(x, BlockLayout::run) : x, weights);
}

class Layer {
 public:
  Layer(const Module& body, const Decoder& decoder, int64_t number)
      : module_(body.child(decoder.names.layers, number)),
        decoder_(decoder),
        names_(decoder.names),
        number_(number) {}

  Value attend(Value x, const DecoderInputs& inputs, const std::vector<Turns>& turns) const {
    const DecoderLayer& own = decoder_.layers[number_];
    Values qkv = project(normed(names_.attention_norm, x));
    for (const size_t i : {0, 1}) {
      qkv[i] = normed(i == 0 ? names_.query_norm : names_.key_norm, qkv[i]);
      module_.layer(i == 0 ? "query" : "key", "Rotary");
      qkv[i] = ops::transpose(qkv[i], {0, 2, 1, 3});
      if (own.rotary)
        qkv[i] = ops::rope(qkv[i], turns[*own.rotary].cos, turns[*own.rotary].sin, false);
    }
    module_.layer("attention", "Attention");
    const Value keys = inputs.remember(qkv[1], module_.path("keys"));
    const Value values =
        inputs.remember(ops::transpose(qkv[2], {0, 2, 1, 3}), module_.path("values"));
    ops::AttentionOptions options = causal(inputs.mask, own.window);
    options.scale = own.score_scale;
    const Value mixed = ops::merge_heads(ops::attention(qkv[0], keys, values, options).result);
    const Value y = dense(names_.attention_out, mixed, decoder_.width, decoder_.has_out_bias);
    return normed(names_.attention_out_norm, y) + x;
  }

  Value feed_forward(Value x) const {
    const Value input = normed(names_.mlp_norm, x);
    const bool is_gated = !names_.mlp_gate.empty();
    Value y =
        decoder_.activation.apply(widen(is_gated ? names_.mlp_gate : names_.mlp_up, input, 0));
    if (is_gated) y = y * widen(names_.mlp_up, input, 1);
    y = dense(names_.mlp_down, y, decoder_.width, decoder_.has_mlp_bias);
    return normed(names_.mlp_out_norm, y) + x;
  }

 private:
  Value normed(const std::string& name, Value x) const { return norm(module_, decoder_, name, x); }

  /// As [in, out].
  Value weights(const std::string& name, int64_t in, int64_t out) const {
    module_.layer(name, "Dense");
    if (decoder_.stores_in_by_out) return module_.weight(name + ".weight", {in, out}, shifts);
    return ops::transpose_matrix(module_.weight(name + ".weight", {out, in}, shifts));
  }

  Value dense(const std::string& name, Value x, int64_t width, bool has_bias) const {
    const Value y = multiply(decoder_, x, weights(name, width_of(x), width));
    return has_bias ? y + module_.weight(name + ".bias", {width}, shifts) : y;
  }

  /// The gate or the layer beside it. As two matmuls, each has its work as an epilogue.
  Value widen(const std::string& name, Value x, int64_t half) const {
    const int64_t width = decoder_.inner_width;
    if (names_.joined_gate_up.empty()) return dense(name, x, width, decoder_.has_mlp_bias);
    const Value both = weights(names_.joined_gate_up, decoder_.width, 2 * width);
    return ops::matmul(x, ops::narrow(both, 1, half * width, width));
  }

  /// The queries, the keys and the values, as [batch, length, heads, width].
  Values project(Value x) const {
    const int64_t own = decoder_.heads * decoder_.head_width;
    const int64_t shared = decoder_.kv_heads * decoder_.head_width;
    const bool has_bias = decoder_.has_qkv_bias;
    Values qkv = names_.joined_qkv.empty()
                     ? Values{dense("self_attn.q_proj", x, own, has_bias),
                              dense("self_attn.k_proj", x, shared, has_bias),
                              dense("self_attn.v_proj", x, shared, has_bias)}
                     : ops::split(dense(names_.joined_qkv, x, own + 2 * shared, has_bias), -1,
                                  {own, shared, shared});
    for (Value& y : qkv)
      y = ops::reshape(y,
                       {y.dim(0), y.dim(1), y.dim(2) / decoder_.head_width, decoder_.head_width});
    return qkv;
  }

  Module module_;
  const Decoder& decoder_;
  const DecoderNames& names_;
  int64_t number_;
};

}  // namespace

Value decode(Network& net, const Decoder& decoder, const DecoderInputs& inputs) {
  const Module body(net, decoder.names.body);
  Value x =
      ops::take(body.table(decoder.names.words, decoder.vocabulary, decoder.width), inputs.ids, 0);
  x = x * decoder.word_scale;
  if (!decoder.names.positions.empty())
    x = x + ops::take(body.table(decoder.names.positions, decoder.context, decoder.width),
                      inputs.positions, 0);
  std::vector<Turns> turns;
  for (const Rotary& rotary : decoder.rotaries) {
    body.layer("rotary_emb", "Angles");
    turns.push_back(rotary.turns(inputs.positions, inputs.text_length));
  }
  for (int64_t i = 0; i < std::ssize(decoder.layers); ++i) {
    const Layer layer(body, decoder, i);
    x = layer.feed_forward(layer.attend(x, inputs, turns));
  }
  return x;
}

Value last_hidden_state(Network& net, const Decoder& decoder, Value states) {
  return norm(Module(net, decoder.names.body), decoder, decoder.names.last_norm, states);
}

Value logits(Network& net, const Decoder& decoder, Value states) {
  const Value x = last_hidden_state(net, decoder, states);
  net.layer("lm_head", "Dense");
  const Value weights = net.weight("lm_head.weight", {decoder.vocabulary, decoder.width}, shifts);
  const Value y = multiply(decoder, x, ops::transpose_matrix(weights));
  return decoder.logit_cap > 0 ? ops::tanh(y / decoder.logit_cap) * decoder.logit_cap : y;
}

}  // namespace trivet::models
