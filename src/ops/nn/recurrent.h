// Layers that carry a state along a sequence. Each is a loop, and so runs on the VM.
#pragma once

#include <functional>

#include "ir/primitives/builder.h"

namespace trivet::ops {

using Activation = std::function<Value(Value)>;

/// One direction of a recurrent layer. Weights and biases hold their gates one after another.
struct Recurrence {
  Value input;           ///< [length, batch, width]
  Value weights;         ///< [gates * hidden, width]
  Value hidden_weights;  ///< [gates * hidden, hidden]
  Value bias;            ///< [gates * hidden]
  Value hidden_bias;     ///< [gates * hidden]
  Values state;          ///< [batch, hidden]: the first hidden values, and an LSTM's cells.
  Value lengths;         ///< [batch], or null. Past its length, a sequence's outputs are zeros.
  bool backward = false;
};

// These three give the last state, and then all hidden values, as [length, batch, hidden].

Values rnn(const Recurrence& layer, const Activation& activation);

/// The gates are update, reset and candidate.
struct GruCell {
  Activation gate;
  Activation candidate;
  bool reset_after_product = false;
};

Values gru(const Recurrence& layer, const GruCell& cell);

/// The gates are input, output, forget and candidate.
struct LstmCell {
  Activation gate;
  Activation candidate;
  Activation output;
  Value peepholes;       ///< [3 * hidden], or null.
  bool coupled = false;  ///< Whether it forgets just as much as it lets in.
};

Values lstm(const Recurrence& layer, const LstmCell& cell);

/// Attention that keeps a matrix from keys to values, in place of the keys and values. Tensors
/// are [batch, heads, length, width], and the queries may have more heads than the others.
struct LinearAttention {
  Value query;
  Value key;
  Value value;
  Value memory;  ///< [batch, heads, key width, value width]
  Value decay;   ///< What each step multiplies the memory's rows by, or null.
  Value rate;    ///< How far a step corrects the memory toward its value. With null, it adds it.
  bool keep_memories = false;
};

/// Gives the unscaled results and the last memory. With `keep_memories`, there follows the memory
/// after each step, as [batch, length, heads, key width, value width].
Values linear_attention(const LinearAttention& layer);

}  // namespace trivet::ops
