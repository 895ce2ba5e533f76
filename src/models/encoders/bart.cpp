// BART: an encoder, and a decoder that attends to it. The decoder takes all its tokens at once.
#include <cmath>

#include "frontend/refuse_where.h"
#include "models/encoders/heads.h"
#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

constexpr double epsilon = 1e-5;

/// The rows before this one are left over from fairseq, where they served padding.
constexpr int64_t first_position = 2;

AttentionNames attention_names(const std::string& name) {
  return {name + ".q_proj", name + ".k_proj", name + ".v_proj", name + ".out_proj",
          name + "_layer_norm"};
}

Value embed(const TextModel& model, const Module& side, const Tokens& tokens) {
  const int64_t width = model.count("d_model");
  Value x = ops::take(side.table("embed_tokens", model.count("vocab_size"), width), tokens.ids, 0);
  if (model.config["scale_embedding"].is_set()) x = x * std::sqrt(static_cast<double>(width));
  const int64_t rows = first_position + model.count("max_position_embeddings");
  x = x + tokens.embed_positions(side.table("embed_positions", rows, width), first_position);
  return side.norm("layernorm_embedding", x, epsilon);
}

/// The encoder, or the decoder, which also has the encoder's states as its `memory`.
Value stack(const TextModel& model, const std::string& name, const Tokens& tokens, Value memory) {
  const Module side = model.body.child(name);
  const LayerSettings settings{model.count(name + "_attention_heads"),
                               model.count(name + "_ffn_dim"),
                               read_activation(model.config["activation_function"]), epsilon};
  Value x = embed(model, side, tokens);
  for (int64_t i = 0; i < model.count(name + "_layers"); ++i) {
    const Module layer = side.child("layers", i);
    x = attention_block(layer, attention_names("self_attn"), settings, attending_to_itself(x),
                        tokens.mask);
    if (memory) {
      x = attention_block(layer, attention_names("encoder_attn"), settings, {x, memory, memory, x},
                          model.source.mask);
    }
    x = feed_forward_block(layer, {"fc1", "fc2", "final_layer_norm"}, settings, x);
  }
  return x;
}

Value encode(const TextModel& model) {
  for (const std::string table : {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight"})
    model.body.net().tie(model.body.path(table), model.body.path("shared.weight"));
  return stack(model, "encoder", model.source, {});
}

Value token_id(const TextModel& model, const std::string& key) {
  return ops::scalar(model.body.net().graph(), make_integer(DType::I64, model.token(key)));
}

/// What the decoder is given by default: the source, one place later, with its padding not hidden.
Tokens shifted_source(const TextModel& model) {
  model.body.layer("decoder.inputs", "Shift");
  const Value ids = model.source.ids;
  const Value later = ops::pad(ids, {0, 1}, {0, -1}, token_id(model, "decoder_start_token_id"));
  return {.ids = later, .mask = causal_mask({})};
}

Value decode(const TextModel& model, Value states) {
  require(model.config["is_causal"].is_null(),
          "config.json sets \"is_causal\", which is not supported");
  return stack(model, "decoder", model.target ? *model.target : shifted_source(model), states);
}

Outputs bare(const TextModel& model, Value states) {
  Outputs outputs = states_only(model, decode(model, states));
  outputs.push_back({"encoder_last_hidden_state", model.ports.per_token(states)});
  return outputs;
}

Value predict_words(const TextModel& model, Value states) {
  const Value x = decode(model, states);
  const int64_t words = model.count("vocab_size");
  model.head.layer(model.word_scores, "Dense");
  const Value weights =
      model.head.weight(model.word_scores + ".weight", {words, width_of(x)}, shifts);
  // The bias is never trained, and many checkpoints leave it out.
  const std::string bias = "final_logits_bias";
  const Value shift = model.head.has(bias) ? model.head.weight(bias, {1, words}, shifts) : Value();
  return model.ports.per_token(ops::dense(x, weights, shift));
}

/// Each sentence's state at the source's last end-of-sentence token.
Value last_end_token(const TextModel& model, Value states) {
  // The runtime reads the id from this name, to end the sentences that it makes up.
  model.head.layer("last_end_token", fmt::format("EndToken{}", model.token("eos_token_id")));
  const Value ids = ops::conform(model.source.ids, part(states.shape(), 0, 2), "input_ids");
  const Value is_end = ops::equal(ids, token_id(model, "eos_token_id"));
  const Value places = ops::select(is_end, ops::coordinate(ids, 1), ops::scalar_like(ids, -1));
  const Value last = ops::reduce(Op::Max, places, {1});
  const Value has_none = ops::less(last, ops::scalar_like(last, 0));
  return ops::gather_nd(states,
                        refuse_where(has_none, "a sentence has no end-of-sentence token", last), 1);
}

Outputs classify_sentences(const TextModel& model, Value states) {
  const Value x = last_end_token(model, decode(model, states));
  return classify(model, "classification_head.out_proj",
                  model.head.dense("classification_head.dense", x, width_of(x), tanh_activation));
}

Outputs find_decoded_answer(const TextModel& model, Value states) {
  return find_answer(model, decode(model, states));
}

}  // namespace

Family bart_family() {
  return {.model_type = "bart",
          .class_name = "Bart",
          .prefix = "model.",
          .defaults = R"({"vocab_size": 50265, "d_model": 1024, "max_position_embeddings": 1024,
              "encoder_layers": 12, "encoder_attention_heads": 16, "encoder_ffn_dim": 4096,
              "decoder_layers": 12, "decoder_attention_heads": 16, "decoder_ffn_dim": 4096,
              "activation_function": "gelu", "scale_embedding": false, "eos_token_id": 2,
              "decoder_start_token_id": 2})",
          .labels = 3,
          .aliases = {{"hidden_size", "d_model"},
                      {"num_attention_heads", "encoder_attention_heads"},
                      {"num_hidden_layers", "encoder_layers"}},
          .extra = Extra::Decoder,
          .word_table = "shared",
          .word_scores = "lm_head",
          .encode = encode,
          .heads = {{Head::None, bare},
                    {Head::SequenceClassification, classify_sentences},
                    {Head::QuestionAnswering, find_decoded_answer},
                    {Head::ConditionalGeneration, as_logits<predict_words>}},
          // Its decoder sees the padding.
          .classifier_reads = [](const Json&, Head) { return Reads::All; }};
}

}  // namespace trivet::models
