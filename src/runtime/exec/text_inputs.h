// The conventions of `transformers` for the inputs of a text model of the zoo or of a checkpoint.
// Format 1 has no metadata, so such a model is known by the operators that it lists.
#pragma once

#include <optional>
#include <string>

#include "format/program.h"
#include "trivet/model.hpp"

namespace trivet::runtime {

/// Whether the model makes up this input if it is left out: token types are then zeros, and a mask
/// is ones.
bool is_optional(const Program& program, const std::string& name);

/// What stands in for an input that is not among `given`, if anything does.
std::optional<Tensor> default_input(const Program& program, const std::string& name,
                                    const NamedTensors& given);

/// Whether the model answers as if it had read this tensor, which is none of its inputs. Tokenizers
/// give token types to models that have none, or only type 0.
bool is_superfluous(const Program& program, const std::string& name, const Tensor& tensor);

/// Gives each sentence of made-up `input_ids` an end-of-sentence token, if the model needs one.
void end_sentences(const Program& program, const Tensor& ids);

}  // namespace trivet::runtime
