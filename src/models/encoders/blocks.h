// The blocks that all the families are made of.
#pragma once

#include "models/encoders/tokens.h"
#include "models/layers/activations.h"

namespace trivet::models {

/// What a config says of each layer.
struct LayerSettings {
  int64_t heads;
  int64_t inner_width;
  Activation activation;
  Norm norm;
};

// The families differ more in what they call their weights than in what they compute.

struct AttentionNames {
  std::string query;
  std::string key;
  std::string value;
  std::string output;
  std::string norm;
};

struct FeedForwardNames {
  std::string inner;
  std::string output;
  std::string norm;
};

/// What each projection reads, and what the result is added to.
struct AttentionInputs {
  Value query;
  Value key;
  Value value;
  Value residual;
};

/// Projects a branch back to the width of `residual`, adds that, and normalises.
Value rejoin(const Module& block, const std::string& dense, const std::string& norm, Norm epsilon,
             Value branch, Value residual);

Value attention_block(const Module& layer, const AttentionNames& names,
                      const LayerSettings& settings, const AttentionInputs& inputs,
                      const Mask& mask);
inline AttentionInputs attending_to_itself(Value x) { return {x, x, x, x}; }

Value feed_forward_block(const Module& layer, const FeedForwardNames& names,
                         const LayerSettings& settings, Value x);

/// [batch, width]: the state of the token that stands for each sentence.
Value first_token(const Module& head, Value states);

}  // namespace trivet::models
