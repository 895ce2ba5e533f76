// ModernBERT: norms before each block, rotary positions, a gated feed-forward block, and a window
// in most layers.
#include <utility>

#include "models/encoders/heads.h"
#include "models/layers/rotary.h"
#include "models/sentences/pooling.h"
#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

constexpr const char* full = "full_attention";
constexpr const char* sliding = "sliding_attention";

Value norm(const Json& config, const Module& module, const std::string& name, Value x) {
  const double epsilon = config["norm_eps"].number();
  if (config["norm_bias"].flag()) return module.norm(name, x, epsilon);
  module.layer(name, "LayerNorm");
  return ops::layer_norm(x, module.weight(name + ".weight", {width_of(x)}, scales), {}, -1, epsilon)
      .result;
}

/// One of the equal `parts` of a layer's result, each `width` wide.
Value part_of_dense(const Module& module, const std::string& name, Value x, bool has_bias,
                    int64_t width, int64_t part, int64_t parts) {
  module.layer(name, "Dense");
  const auto own = [&](const char* suffix, const std::vector<int64_t>& shape) {
    return ops::narrow(module.weight(name + suffix, shape, shifts), 0, part * width, width);
  };
  return ops::dense(x, own(".weight", {parts * width, width_of(x)}),
                    has_bias ? own(".bias", {parts * width}) : Value());
}

std::string type_of_layer(const Json& config, int64_t number) {
  const Json listed = config["layer_types"];
  if (listed.is_null())
    return number % config["global_attn_every_n_layers"].count() == 0 ? full : sliding;
  const std::vector<Json> types = listed.elements();
  if (number >= std::ssize(types)) listed.refuse("as long as num_hidden_layers");
  const std::string type = types[number].text();
  if (type != full && type != sliding)
    types[number].refuse(fmt::format("{} or {}", quote(full), quote(sliding)));
  return type;
}

/// For the layers of one type.
Turns read_turns(const TextModel& model, const std::string& type) {
  const Json& config = model.config;
  const Json by_type = config["rope_parameters"];
  require(!config["rope_scaling"].is_set() || by_type.is_null(),
          "config.json has both \"rope_scaling\" and \"rope_parameters\": keep one");
  const Rotary rotary = read_rotary(
      {.parameters = by_type.is_null() ? config["rope_scaling"] : by_type[type],
       .theta = config[type == full ? "global_rope_theta" : "local_rope_theta"].number(),
       .share = 1,
       .head_width = model.count("hidden_size") / model.count("num_attention_heads"),
       .context = model.count("max_position_embeddings"),
       .first_context = config["original_max_position_embeddings"]});
  const Tokens& tokens = model.source;
  const Dim length = tokens.ids.dim(1);
  model.body.layer("rotary_emb", "Angles");
  return rotary.turns(
      tokens.packing ? tokens.packing->positions : ops::iota(tokens.ids.graph(), length),
      ops::dim_like(tokens.ids, length));
}

Mask mask_of_layer(const TextModel& model, const std::string& type, bool is_last) {
  Mask mask = model.source.mask_of(is_last);
  // A window may have only padding, which `transformers` then answers with zeros.
  const Value bias = std::exchange(mask.options.bias, {});
  mask.options.visible = ops::equal(bias, ops::scalar_like(bias, 0));
  return type == full ? mask : mask.within(model.count("local_attention") / 2);
}

Value attend(const TextModel& model, const Module& block, Value x, const Turns& turns,
             const Mask& mask) {
  const int64_t width = width_of(x);
  const bool has_bias = model.config["attention_bias"].flag();
  const auto project = [&](Value rows, int64_t part) {
    return ops::split_heads(part_of_dense(block, "Wqkv", rows, has_bias, width, part, 3),
                            model.count("num_attention_heads"));
  };
  const Value query = project(mask.select(x), 0);
  const Value key = project(x, 1);
  const Value value = project(x, 2);
  block.layer("attention", "Attention");
  const ops::Attention attention =
      ops::attention(ops::rope(query, mask.select(turns.cos, 0), mask.select(turns.sin, 0), false),
                     ops::rope(key, turns.cos, turns.sin, false), value, mask.options);
  return block.linear("Wo", ops::merge_heads(attention.result), width, has_bias);
}

Value feed_forward(const TextModel& model, const Module& block, Value x) {
  const bool has_bias = model.config["mlp_bias"].flag();
  const auto widen = [&](int64_t half) {
    return part_of_dense(block, "Wi", x, has_bias, model.count("intermediate_size"), half, 2);
  };
  const Value gate = read_activation(model.config["hidden_activation"]).apply(widen(0));
  return block.linear("Wo", gate * widen(1), width_of(x), has_bias);
}

Value encode(const TextModel& model) {
  const Json& config = model.config;
  const Tokens& tokens = model.source;
  tokens.limit_length(model.count("max_position_embeddings"));
  const Value table = model.body.table("embeddings.tok_embeddings", model.count("vocab_size"),
                                       model.count("hidden_size"));
  Value x = ops::take(table, tokens.pack(tokens.ids), 0);
  x = norm(config, model.body, "embeddings.norm", x);
  std::map<std::string, Turns> turns;
  const int64_t depth = model.count("num_hidden_layers");
  for (int64_t i = 0; i < depth; ++i) {
    const std::string type = type_of_layer(config, i);
    if (!turns.contains(type)) turns[type] = read_turns(model, type);
    const Mask mask = mask_of_layer(model, type, i == depth - 1);
    const Module layer = model.body.child("layers", i);
    const Value input = i == 0 ? x : norm(config, layer, "attn_norm", x);
    x = attend(model, layer.child("attn"), input, turns[type], mask) + mask.select(x);
    x = feed_forward(model, layer.child("mlp"), norm(config, layer, "mlp_norm", x)) + x;
  }
  return norm(config, model.body, "final_norm", x);
}

/// What every head begins with.
Value transform(const TextModel& model, Value x) {
  x = model.head.linear("head.dense", x, width_of(x), model.config["classifier_bias"].flag());
  x = read_activation(model.config["classifier_activation"]).apply(x);
  return norm(model.config, model.head, "head.norm", x);
}

Outputs classify_each(const TextModel& model, Value states) {
  return classify_tokens(model, transform(model, states));
}

Value predict_words(const TextModel& model, Value states) {
  const bool has_bias = model.config["decoder_bias"].flag();
  const Value x = transform(model, states);
  return model.ports.per_token(
      model.head.linear(model.word_scores, x, model.count("vocab_size"), has_bias));
}

Reads summary_of(const Json& config, Head head) {
  const Json pooling = config["classifier_pooling"];
  if (pooling.text() == "mean") return Reads::Kept;
  if (pooling.text() != "cls") pooling.refuse(R"("cls" or "mean")");
  return head == Head::MultipleChoice ? Reads::FirstKept : Reads::First;
}

Value summarise(const TextModel& model, Value states, Reads reads) {
  if (reads == Reads::First) return first_token(model.head, states);
  model.head.layer("pool", "Pooling");
  return pool_tokens(reads == Reads::Kept ? "mean" : "cls", states, model.source.last_kept());
}

template <Head Kind>
Outputs classify_sentences(const TextModel& model, Value states) {
  const Value summary = summarise(model, states, summary_of(model.config, Kind));
  return classify(model, "classifier", transform(model, summary));
}

Outputs find_classified_answer(const TextModel& model, Value states) {
  return split_answer(classify_each(model, states).front().value);
}

}  // namespace

Family modernbert_family() {
  return {
      .model_type = "modernbert",
      .class_name = "ModernBert",
      .prefix = "model.",
      .defaults = R"({"vocab_size": 50368, "hidden_size": 768, "intermediate_size": 1152,
              "num_hidden_layers": 22, "num_attention_heads": 12, "hidden_activation": "gelu",
              "max_position_embeddings": 8192, "norm_eps": 1e-5, "norm_bias": false,
              "attention_bias": false, "mlp_bias": false, "decoder_bias": true,
              "global_attn_every_n_layers": 3, "local_attention": 128,
              "global_rope_theta": 160000, "local_rope_theta": 10000, "classifier_pooling": "cls",
              "classifier_bias": false, "classifier_activation": "gelu"})",
      .extra = Extra::Nothing,
      .word_table = "embeddings.tok_embeddings",
      .word_scores = "decoder",
      .encode = encode,
      .heads = {{Head::None, states_only},
                {Head::MaskedLM, as_logits<predict_words>},
                {Head::SequenceClassification, classify_sentences<Head::SequenceClassification>},
                {Head::MultipleChoice, classify_sentences<Head::MultipleChoice>},
                {Head::TokenClassification, classify_each},
                {Head::QuestionAnswering, find_classified_answer}},
      .classifier_reads = summary_of};
}

}  // namespace trivet::models
