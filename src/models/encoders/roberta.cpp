// RoBERTa and XLM-R: BERT's layers, with positions that skip the padding.
#include "models/encoders/roberta.h"

#include "ir/primitives/ordering.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {

Value roberta::embed_counted_positions(const TextModel& model, int64_t width, int64_t padding) {
  const Value table = bert::position_table(model, width);
  const Value ids = model.source.ids;
  require(padding + 1 < table.dim(0).value(),
          "positions count on from pad_token_id, which is {}, but max_position_embeddings is {}",
          padding, table.dim(0));
  model.source.limit_length(table.dim(0).value() - padding - 1);
  const Value pad = ops::scalar(ids.graph(), make_integer(DType::I64, padding));
  const Value counted = ops::cast(ops::apply(Op::Not, {ops::equal(ids, pad)}), DType::I64);
  return ops::take(table, model.source.pack(ops::scan(Op::Add, counted, 1) * counted + pad), 0);
}

namespace {

Value encode(const TextModel& model) {
  const int64_t width = model.count("hidden_size");
  Value x = bert::embed_words(model, width);
  x = x + bert::embed_types(model, width);
  x = x + roberta::embed_counted_positions(model, width, model.token("pad_token_id"));
  x = model.body.norm("embeddings.LayerNorm", x, bert::read_norm(model.config));
  return bert::encoder_layers(model, x);
}

Value predict_words(const TextModel& model, Value states) {
  Value x = model.head.dense("lm_head.dense", states, width_of(states), gelu_activation);
  x = model.head.norm("lm_head.layer_norm", x, bert::read_norm(model.config));
  return score_words(model, x, "lm_head.bias");
}

Outputs classify_sentences(const TextModel& model, Value states) {
  const Value first = first_token(model.head, states);
  return classify(model, "classifier.out_proj",
                  model.head.dense("classifier.dense", first, width_of(states), tanh_activation));
}

Family family(std::string_view model_type, std::string_view class_name, int words) {
  return {
      .model_type = model_type,
      .class_name = class_name,
      .prefix = "roberta.",
      .defaults = fmt::format(R"({{"vocab_size": {}, "hidden_size": 768, "num_hidden_layers": 12,
              "num_attention_heads": 12, "intermediate_size": 3072, "hidden_act": "gelu",
              "max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12,
              "pad_token_id": 1}})",
                              words),
      .extra = Extra::IdleTokenTypes,
      .word_scores = "lm_head.decoder",
      .encode = encode,
      .heads = {{Head::None, bert::bare},
                {Head::MaskedLM, as_logits<predict_words>},
                {Head::SequenceClassification, classify_sentences},
                {Head::MultipleChoice, bert::classify_pool},
                {Head::TokenClassification, classify_tokens},
                {Head::QuestionAnswering, find_answer}},
      .first_position = [](const Json& config) {
        return config["pad_token_id"].integer(0, max_dim) + 1;
      }};
}

}  // namespace

Family roberta_family() { return family("roberta", "Roberta", 50265); }
Family xlm_roberta_family() { return family("xlm-roberta", "XLMRoberta", 30522); }

}  // namespace trivet::models
