#include "models/encoders/bert.h"

#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace bert {

const AttentionNames attention_names{"attention.self.query", "attention.self.key",
                                     "attention.self.value", "attention.output.dense",
                                     "attention.output.LayerNorm"};
const FeedForwardNames feed_forward_names{"intermediate.dense", "output.dense", "output.LayerNorm"};

Norm read_norm(const Json& config) { return config["layer_norm_eps"].number(); }

LayerSettings read_settings(const Json& config) {
  return {config["num_attention_heads"].count(), config["intermediate_size"].count(),
          read_activation(config["hidden_act"]), read_norm(config)};
}

Value word_table(const TextModel& model, int64_t width) {
  return model.body.table("embeddings.word_embeddings", model.count("vocab_size"), width);
}

Value embed_words(const TextModel& model, int64_t width) {
  return ops::take(word_table(model, width), model.source.pack(model.source.ids), 0);
}

Value embed_types(const TextModel& model, int64_t width) {
  const Value table =
      model.body.table("embeddings.token_type_embeddings", model.count("type_vocab_size"), width);
  const Value types = model.source.types;
  return types ? ops::take(table, model.source.pack(types), 0) : ops::narrow(table, 0, 0, 1);
}

Value position_table(const TextModel& model, int64_t width) {
  return model.body.table("embeddings.position_embeddings", model.count("max_position_embeddings"),
                          width);
}

Value embed(const TextModel& model, int64_t width) {
  Value x = embed_words(model, width);
  x = x + embed_types(model, width);
  x = x + model.source.embed_positions(position_table(model, width));
  return model.body.norm("embeddings.LayerNorm", x, read_norm(model.config));
}

Value encoder_layers(const TextModel& model, Value x) {
  const LayerSettings settings = read_settings(model.config);
  const int64_t depth = model.count("num_hidden_layers");
  for (int64_t i = 0; i < depth; ++i) {
    const Module layer = model.body.child("encoder.layer", i);
    x = attention_block(layer, attention_names, settings, attending_to_itself(x),
                        model.source.mask_of(i == depth - 1));
    x = feed_forward_block(layer, feed_forward_names, settings, x);
  }
  return x;
}

Value transform(const TextModel& model, Value states) {
  const Module block = model.head.child("cls.predictions.transform");
  const Activation activation = read_activation(model.config["hidden_act"]);
  const Value x = block.dense("dense", states, width_of(states), activation);
  return block.norm("LayerNorm", x, read_norm(model.config));
}

Outputs bare(const TextModel& model, Value states) {
  return states_and_pool(model, "pooler.dense", states);
}

Outputs classify_pool(const TextModel& model, Value states) {
  return classify(model, "classifier", pool(model, "pooler.dense", states));
}

}  // namespace bert

namespace {

Value encode(const TextModel& model) {
  return bert::encoder_layers(model, bert::embed(model, model.count("hidden_size")));
}

Value predict_words(const TextModel& model, Value states) {
  return score_words(model, bert::transform(model, states), "cls.predictions.bias");
}

Value predict_next(const TextModel& model, Value states) {
  return model.head.dense("cls.seq_relationship", pool(model, "pooler.dense", states), 2);
}

Outputs pre_training(const TextModel& model, Value states) {
  return {{"prediction_logits", predict_words(model, states)},
          {"seq_relationship_logits", predict_next(model, states)}};
}

}  // namespace

Family bert_family() {
  return {.model_type = "bert",
          .class_name = "Bert",
          .prefix = "bert.",
          .defaults = R"({"vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12,
              "num_attention_heads": 12, "intermediate_size": 3072, "hidden_act": "gelu",
              "max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12})",
          .extra = Extra::TokenTypes,
          .word_scores = "cls.predictions.decoder",
          .encode = encode,
          .heads = {{Head::None, bert::bare},
                    {Head::MaskedLM, as_logits<predict_words>},
                    {Head::PreTraining, pre_training},
                    {Head::NextSentencePrediction, as_logits<predict_next>},
                    {Head::SequenceClassification, bert::classify_pool},
                    {Head::MultipleChoice, bert::classify_pool},
                    {Head::TokenClassification, classify_tokens},
                    {Head::QuestionAnswering, find_answer}}};
}

}  // namespace trivet::models
