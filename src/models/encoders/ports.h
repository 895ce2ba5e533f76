// A text model's inputs and outputs. Whatever form the options give them, the model between them
// works on [batch, length], so that one form is as fast as another.
#pragma once

#include "models/encoders/blocks.h"

namespace trivet::models {

struct Ports {
  bool time_major = false;   ///< The axis of positions comes first.
  bool by_length = false;    ///< Lengths say where the padding starts, in place of a mask.
  bool is_typed = false;     ///< The model has a table of token types.
  bool has_types = false;    ///< `token_type_ids` is an input.
  bool has_target = false;   ///< A decoder's tokens are inputs.
  bool has_choices = false;  ///< Each entry of the batch is several sentences.

  std::vector<DeclaredInput> declare() const;

  Tokens source(Network& net) const;
  std::optional<Tokens> target(Network& net) const;

  /// A result for each token, in the layout of the inputs.
  Value per_token(Value x) const;
  /// A result for each sentence, with the choices of an entry side by side.
  Value per_sentence(const Network& net, Value x) const;

 private:
  /// The names of one side's inputs start with `prefix`.
  std::vector<DeclaredInput> declare_side(const std::string& prefix, bool typed) const;
  /// The input `name`, which has the shape of that side's ids, as [sentences, length].
  Value read(const Network& net, const std::string& prefix, const std::string& name) const;
  /// A bool for each token, which is false for padding.
  Value read_kept(const Network& net, const std::string& prefix) const;
  /// With the axis of positions last.
  Value time_minor(Value input) const;
};

}  // namespace trivet::models
