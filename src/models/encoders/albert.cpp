// ALBERT: narrow embeddings, and a few groups of layers that are each applied many times.
#include "models/encoders/bert.h"

namespace trivet::models {
namespace {

Value apply_group(const TextModel& model, const Module& group, Value x, bool is_last) {
  const AttentionNames attention{"attention.query", "attention.key", "attention.value",
                                 "attention.dense", "attention.LayerNorm"};
  const FeedForwardNames feed_forward{"ffn", "ffn_output", "full_layer_layer_norm"};
  const LayerSettings settings = bert::read_settings(model.config);
  const int64_t depth = model.count("inner_group_num");
  for (int64_t i = 0; i < depth; ++i) {
    const Module layer = group.child("albert_layers", i);
    x = attention_block(layer, attention, settings, attending_to_itself(x),
                        model.source.mask_of(is_last && i == depth - 1));
    x = feed_forward_block(layer, feed_forward, settings, x);
  }
  return x;
}

Value encode(const TextModel& model) {
  const Module encoder = model.body.child("encoder");
  Value x = bert::embed(model, model.count("embedding_size"));
  x = encoder.dense("embedding_hidden_mapping_in", x, model.count("hidden_size"));
  const int64_t depth = model.count("num_hidden_layers");
  // In floats, since that is how `transformers` rounds it.
  const double run =
      static_cast<double>(depth) / static_cast<double>(model.count("num_hidden_groups"));
  for (int64_t i = 0; i < depth; ++i) {
    const auto group = static_cast<int64_t>(static_cast<double>(i) / run);
    x = apply_group(model, encoder.child("albert_layer_groups", group), x, i == depth - 1);
  }
  return x;
}

Outputs bare(const TextModel& model, Value states) {
  return states_and_pool(model, "pooler", states);
}

Value predict_words(const TextModel& model, Value states) {
  const Activation activation = read_activation(model.config["hidden_act"]);
  Value x =
      model.head.dense("predictions.dense", states, model.count("embedding_size"), activation);
  x = model.head.norm("predictions.LayerNorm", x, bert::read_norm(model.config));
  return score_words(model, x, "predictions.bias");
}

Outputs pre_training(const TextModel& model, Value states) {
  const Value pooled = pool(model, "pooler", states);
  return {{"prediction_logits", predict_words(model, states)},
          {"sop_logits", model.head.dense("sop_classifier.classifier", pooled, model.labels)}};
}

Outputs classify_sentences(const TextModel& model, Value states) {
  return classify(model, "classifier", pool(model, "pooler", states));
}

}  // namespace

Family albert_family() {
  return {.model_type = "albert",
          .class_name = "Albert",
          .prefix = "albert.",
          .defaults = R"({"vocab_size": 30000, "embedding_size": 128, "hidden_size": 4096,
              "num_hidden_layers": 12, "num_hidden_groups": 1, "inner_group_num": 1,
              "num_attention_heads": 64, "intermediate_size": 16384, "hidden_act": "gelu_new",
              "max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12})",
          .extra = Extra::TokenTypes,
          .word_scores = "predictions.decoder",
          .encode = encode,
          .heads = {{Head::None, bare},
                    {Head::MaskedLM, as_logits<predict_words>},
                    {Head::PreTraining, pre_training},
                    {Head::SequenceClassification, classify_sentences},
                    {Head::MultipleChoice, classify_sentences},
                    {Head::TokenClassification, classify_tokens},
                    {Head::QuestionAnswering, find_answer}}};
}

}  // namespace trivet::models
