#include "models/encoders/heads.h"

#include "ops/tensor/shaping.h"

namespace trivet::models {

Outputs states_only(const TextModel& model, Value states) {
  return {{"last_hidden_state", model.ports.per_token(states)}};
}

Outputs classify_tokens(const TextModel& model, Value states) {
  return {{"logits", model.ports.per_token(model.head.dense("classifier", states, model.labels))}};
}

Outputs find_answer(const TextModel& model, Value states) {
  return split_answer(model.ports.per_token(model.head.dense("qa_outputs", states, 2)));
}

Outputs split_answer(Value logits) {
  const auto column = [&](int64_t i) { return ops::squeeze(ops::narrow(logits, 2, i, 1), {2}); };
  return {{"start_logits", column(0)}, {"end_logits", column(1)}};
}

Value pool(const TextModel& model, const std::string& name, Value states) {
  return model.body.dense(name, first_token(model.body, states), width_of(states), tanh_activation);
}

Outputs states_and_pool(const TextModel& model, const std::string& name, Value states) {
  Outputs outputs = states_only(model, states);
  if (model.body.has(name + ".weight") || model.body.has(name + ".bias"))
    outputs.push_back({"pooler_output", pool(model, name, states)});
  return outputs;
}

Outputs classify(const TextModel& model, const std::string& name, Value summary) {
  const Value logits = model.head.dense(name, summary, model.labels);
  return {{"logits", model.ports.per_sentence(model.head.net(), logits)}};
}

Value score_words(const TextModel& model, Value x, const std::optional<std::string>& bias) {
  const std::string& name = model.word_scores;
  if (bias) model.head.net().tie(name + ".bias", *bias);
  return model.ports.per_token(model.head.dense(name, x, model.count("vocab_size")));
}

}  // namespace trivet::models
