// The one network that all decoders are.
#pragma once

#include "models/decoders/decoder.h"
#include "ops/nn/attention.h"

namespace trivet::models {

/// The tokens that one run takes.
struct DecoderInputs {
  Value ids;        ///< [batch, length]
  Value positions;  ///< [length]
  /// Of each token's whole text, and not only of these tokens. It may be a scalar.
  Value text_length;
  ops::AttentionOptions mask;  ///< If it has pages, each token's keys end with its own.
  /// Given the keys or the values of these tokens and a name for them, it gives all that are seen.
  std::function<Value(Value, const std::string&)> remember;
};

/// The states after the last layer, as [batch, length, width].
Value decode(Network& net, const Decoder& decoder, const DecoderInputs& inputs);

/// The norm after the last layer.
Value last_hidden_state(Network& net, const Decoder& decoder, Value states);

/// That norm, and the head.
Value logits(Network& net, const Decoder& decoder, Value states);

}  // namespace trivet::models
