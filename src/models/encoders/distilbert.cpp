// DistilBERT: BERT under other names, without token types or a pooler.
#include "models/encoders/bert.h"

namespace trivet::models {
namespace {

constexpr double epsilon = 1e-12;

Value encode(const TextModel& model) {
  const AttentionNames attention{"attention.q_lin", "attention.k_lin", "attention.v_lin",
                                 "attention.out_lin", "sa_layer_norm"};
  const FeedForwardNames feed_forward{"ffn.lin1", "ffn.lin2", "output_layer_norm"};
  const LayerSettings settings{model.count("n_heads"), model.count("hidden_dim"),
                               read_activation(model.config["activation"]), epsilon};
  Value x = bert::embed_words(model, model.count("dim"));
  x = x + model.source.embed_positions(bert::position_table(model, width_of(x)));
  x = model.body.norm("embeddings.LayerNorm", x, epsilon);
  const int64_t depth = model.count("n_layers");
  for (int64_t i = 0; i < depth; ++i) {
    const Module layer = model.body.child("transformer.layer", i);
    x = attention_block(layer, attention, settings, attending_to_itself(x),
                        model.source.mask_of(i == depth - 1));
    x = feed_forward_block(layer, feed_forward, settings, x);
  }
  return x;
}

Value predict_words(const TextModel& model, Value states) {
  const Activation activation = read_activation(model.config["activation"]);
  const Value x = model.head.dense("vocab_transform", states, width_of(states), activation);
  return score_words(model, model.head.norm("vocab_layer_norm", x, epsilon));
}

Outputs classify_sentences(const TextModel& model, Value states) {
  const Value first = first_token(model.head, states);
  return classify(model, "classifier",
                  model.head.dense("pre_classifier", first, width_of(states), relu_activation));
}

}  // namespace

Family distilbert_family() {
  return {.model_type = "distilbert",
          .class_name = "DistilBert",
          .prefix = "distilbert.",
          .defaults = R"({"vocab_size": 30522, "dim": 768, "n_layers": 6, "n_heads": 12,
              "hidden_dim": 3072, "activation": "gelu", "max_position_embeddings": 512})",
          .aliases = {{"hidden_size", "dim"},
                      {"num_attention_heads", "n_heads"},
                      {"num_hidden_layers", "n_layers"}},
          .extra = Extra::Nothing,
          .word_scores = "vocab_projector",
          .encode = encode,
          .heads = {{Head::None, states_only},
                    {Head::MaskedLM, as_logits<predict_words>},
                    {Head::SequenceClassification, classify_sentences},
                    {Head::MultipleChoice, classify_sentences},
                    {Head::TokenClassification, classify_tokens},
                    {Head::QuestionAnswering, find_answer}}};
}

}  // namespace trivet::models
