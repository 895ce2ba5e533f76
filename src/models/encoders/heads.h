// The heads, and the parts of heads, that several families have.
#pragma once

#include "models/encoders/family.h"

namespace trivet::models {

/// A head whose one output is the `Scores`.
template <Value (*Scores)(const TextModel&, Value)>
Outputs as_logits(const TextModel& model, Value states) {
  return {{"logits", Scores(model, states)}};
}

Outputs states_only(const TextModel& model, Value states);
Outputs classify_tokens(const TextModel& model, Value states);
Outputs find_answer(const TextModel& model, Value states);
/// The two `logits` of each token, as those of an answer's start and its end.
Outputs split_answer(Value logits);

/// The first token's state, through the body's dense layer `name` and a tanh.
Value pool(const TextModel& model, const std::string& name, Value states);
/// The states and their `pool`. A model can be saved without its pooler, and then gives only those.
Outputs states_and_pool(const TextModel& model, const std::string& name, Value states);

/// The logits that the dense layer `name` gives for the `summary` of each sentence.
Outputs classify(const TextModel& model, const std::string& name, Value summary);

/// A score for each word of the vocabulary. Some families hold that layer's bias once more, as
/// `bias`.
Value score_words(const TextModel& model, Value x, const std::optional<std::string>& bias = {});

}  // namespace trivet::models
