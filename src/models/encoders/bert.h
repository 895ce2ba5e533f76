// The parts of BERT that its descendants kept, with their names and their keys in the config.
#pragma once

#include "models/encoders/heads.h"

namespace trivet::models::bert {

extern const AttentionNames attention_names;
extern const FeedForwardNames feed_forward_names;

Norm read_norm(const Json& config);
LayerSettings read_settings(const Json& config);

Value word_table(const TextModel& model, int64_t width);
Value position_table(const TextModel& model, int64_t width);

// The terms of the sum that the first layer is given.
Value embed_words(const TextModel& model, int64_t width);
Value embed_types(const TextModel& model, int64_t width);

/// That sum, normalised.
Value embed(const TextModel& model, int64_t width);

Value encoder_layers(const TextModel& model, Value x);

/// What a language model's head does to the states before it scores the words.
Value transform(const TextModel& model, Value states);

Outputs bare(const TextModel& model, Value states);
Outputs classify_pool(const TextModel& model, Value states);

}  // namespace trivet::models::bert
