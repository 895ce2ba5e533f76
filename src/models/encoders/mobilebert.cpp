// MobileBERT: each layer narrows its input, works on that, and widens the result again.
#include "models/encoders/bert.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

/// `transformers` leaves two of the norms at PyTorch's default, whatever the config says.
constexpr double default_epsilon = 1e-5;

Norm read_norm(const Json& config, Norm epsilon) {
  const Json kind = config["normalization_type"];
  if (kind.text() == "no_norm") return std::nullopt;
  if (kind.text() != "layer_norm") kind.refuse(R"("no_norm" or "layer_norm")");
  return epsilon;
}

/// Each token's vector, between those of the next token and the one before.
Value trigrams(const TextModel& model, Value x) {
  model.body.layer("embeddings.trigrams", "Trigrams");
  const auto moved = [&](int64_t by) {
    return ops::pad(x, {0, by, 0}, {0, -by, 0}, ops::scalar_like(x, 0));
  };
  return ops::concat({moved(-1), x, moved(1)}, 2);
}

Value embed(const TextModel& model) {
  const int64_t width = model.count("hidden_size");
  const bool by_trigram = model.config["trigram_input"].flag();
  Value x = ops::take(bert::word_table(model, model.count("embedding_size")), model.source.ids, 0);
  x = model.source.pack(by_trigram ? trigrams(model, x) : x);  // A neighbour may be padding.
  if (by_trigram || width_of(x) != width)
    x = model.body.dense("embeddings.embedding_transformation", x, width);
  x = x + model.source.embed_positions(bert::position_table(model, width));
  x = x + bert::embed_types(model, width);
  return model.body.norm("embeddings.LayerNorm", x, read_norm(model.config, default_epsilon));
}

AttentionInputs narrow_inputs(const Json& config, const Module& layer, Norm norm, Value x) {
  const auto narrowed = [&](const std::string& name) {
    const Module block = layer.child("bottleneck." + name);
    return block.norm("LayerNorm", block.dense("dense", x, config["intra_bottleneck_size"].count()),
                      norm);
  };
  const Value residual = narrowed("input");
  if (config["use_bottleneck_attention"].flag()) return attending_to_itself(residual);
  const Value shared = config["key_query_shared_bottleneck"].flag() ? narrowed("attention") : x;
  return {shared, shared, x, residual};
}

Value encoder_layer(const TextModel& model, const Module& layer, Value input, const Mask& mask) {
  LayerSettings settings = bert::read_settings(model.config);
  settings.norm = read_norm(model.config, settings.norm);
  LayerSettings last = settings;
  last.norm = read_norm(model.config, default_epsilon);

  const bool narrows = model.config["use_bottleneck"].flag();
  const AttentionInputs inputs = narrows ? narrow_inputs(model.config, layer, settings.norm, input)
                                         : attending_to_itself(input);
  Value x = attention_block(layer, bert::attention_names, settings, inputs, mask);
  for (int64_t i = 0; i < model.count("num_feedforward_networks") - 1; ++i)
    x = feed_forward_block(layer.child("ffn", i), bert::feed_forward_names, settings, x);
  x = feed_forward_block(layer, bert::feed_forward_names, last, x);
  if (!narrows) return x;
  return rejoin(layer.child("output.bottleneck"), "dense", "LayerNorm", settings.norm, x,
                mask.select(input));
}

Value encode(const TextModel& model) {
  Value x = embed(model);
  const int64_t depth = model.count("num_hidden_layers");
  for (int64_t i = 0; i < depth; ++i) {
    x = encoder_layer(model, model.body.child("encoder.layer", i), x,
                      model.source.mask_of(i == depth - 1));
  }
  return x;
}

Value summarise(const TextModel& model, Value states) {
  return model.config["classifier_activation"].flag() ? pool(model, "pooler.dense", states)
                                                      : first_token(model.body, states);
}

Outputs bare(const TextModel& model, Value states) {
  if (model.config["classifier_activation"].flag()) return bert::bare(model, states);
  Outputs outputs = states_only(model, states);
  outputs.push_back({"pooler_output", summarise(model, states)});
  return outputs;
}

/// The embeddings score the first elements of each state, and another matrix scores the rest.
Value predict_words(const TextModel& model, Value states) {
  const Value x = bert::transform(model, states);
  const int64_t first = model.count("embedding_size");
  const int64_t rest = width_of(x) - first;
  require(rest >= 0, "config.json has an embedding_size over its hidden_size");
  const Value scores = score_words(model, ops::narrow(x, 2, 0, first), "cls.predictions.bias");
  if (rest == 0) return scores;
  model.head.layer("cls.predictions.dense", "Dense");
  const Value weights = model.head.weight("cls.predictions.dense.weight",
                                          {rest, model.count("vocab_size")}, weight_range(rest, 1));
  return scores + model.ports.per_token(ops::matmul(ops::narrow(x, 2, first, rest), weights));
}

Value predict_next(const TextModel& model, Value states) {
  return model.head.dense("cls.seq_relationship", summarise(model, states), 2);
}

Outputs pre_training(const TextModel& model, Value states) {
  return {{"prediction_logits", predict_words(model, states)},
          {"seq_relationship_logits", predict_next(model, states)}};
}

Outputs classify_sentences(const TextModel& model, Value states) {
  return classify(model, "classifier", summarise(model, states));
}

}  // namespace

Family mobilebert_family() {
  return {.model_type = "mobilebert",
          .class_name = "MobileBert",
          .prefix = "mobilebert.",
          .defaults = R"({"vocab_size": 30522, "embedding_size": 128, "hidden_size": 512,
              "num_hidden_layers": 24, "num_attention_heads": 4, "intermediate_size": 512,
              "hidden_act": "relu", "max_position_embeddings": 512, "type_vocab_size": 2,
              "layer_norm_eps": 1e-12, "trigram_input": true, "use_bottleneck": true,
              "intra_bottleneck_size": 128, "use_bottleneck_attention": false,
              "key_query_shared_bottleneck": true, "num_feedforward_networks": 4,
              "normalization_type": "no_norm", "classifier_activation": true})",
          .extra = Extra::TokenTypes,
          .word_scores = "cls.predictions.decoder",
          .encode = encode,
          .heads = {{Head::None, bare},
                    {Head::MaskedLM, as_logits<predict_words>},
                    {Head::PreTraining, pre_training},
                    {Head::NextSentencePrediction, as_logits<predict_next>},
                    {Head::SequenceClassification, classify_sentences},
                    {Head::MultipleChoice, classify_sentences},
                    {Head::TokenClassification, classify_tokens},
                    {Head::QuestionAnswering, find_answer}}};
}

}  // namespace trivet::models
