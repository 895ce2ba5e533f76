// ELECTRA: BERT's layers, after embeddings that may be narrower than they are.
#include "models/encoders/bert.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

Value encode(const TextModel& model) {
  const int64_t width = model.count("hidden_size");
  Value x = bert::embed(model, model.count("embedding_size"));
  if (width_of(x) != width) x = model.body.dense("embeddings_project", x, width);
  return bert::encoder_layers(model, x);
}

Value generate_words(const TextModel& model, Value states) {
  const Module block = model.head.child("generator_predictions");
  const Value x = block.dense("dense", states, model.count("embedding_size"), gelu_activation);
  return score_words(model, block.norm("LayerNorm", x, bert::read_norm(model.config)));
}

/// For each token, whether the generator replaced it.
Value discriminate(const TextModel& model, Value states) {
  const Module block = model.head.child("discriminator_predictions");
  const Activation activation = read_activation(model.config["hidden_act"]);
  const Value x = block.dense("dense", states, width_of(states), activation);
  return model.ports.per_token(ops::squeeze(block.dense("dense_prediction", x, 1), {2}));
}

Outputs classify_sentences(const TextModel& model, Value states) {
  const Value first = first_token(model.head, states);
  return classify(model, "classifier.out_proj",
                  model.head.dense("classifier.dense", first, width_of(states), gelu_activation));
}

Outputs choose(const TextModel& model, Value states) {
  const Json& config = model.config;
  if (config["summary_type"].text() != "first") config["summary_type"].refuse(quote("first"));
  if (!config["summary_use_proj"].flag()) config["summary_use_proj"].refuse("true");
  const Value first = first_token(model.head, states);
  return classify(model, "classifier",
                  model.head.dense("sequence_summary.summary", first, width_of(states),
                                   read_activation(config["summary_activation"])));
}

}  // namespace

Family electra_family() {
  return {.model_type = "electra",
          .class_name = "Electra",
          .prefix = "electra.",
          .defaults = R"({"vocab_size": 30522, "embedding_size": 128, "hidden_size": 256,
              "num_hidden_layers": 12, "num_attention_heads": 4, "intermediate_size": 1024,
              "hidden_act": "gelu", "max_position_embeddings": 512, "type_vocab_size": 2,
              "layer_norm_eps": 1e-12, "summary_type": "first", "summary_use_proj": true,
              "summary_activation": "gelu"})",
          .extra = Extra::TokenTypes,
          .word_scores = "generator_lm_head",
          .encode = encode,
          .heads = {{Head::None, states_only},
                    {Head::MaskedLM, as_logits<generate_words>},
                    {Head::PreTraining, as_logits<discriminate>},
                    {Head::SequenceClassification, classify_sentences},
                    {Head::MultipleChoice, choose},
                    {Head::TokenClassification, classify_tokens},
                    {Head::QuestionAnswering, find_answer}}};
}

}  // namespace trivet::models
