// The entry point of format/generation.h.
#pragma once

#include "models/decoders/decoder.h"

namespace trivet::models {

std::vector<DeclaredInput> inputs_of_generate();

/// Adds it to a network that has those inputs, and gives its outputs.
std::vector<NamedValue> generate(Network& net, const Decoder& decoder, DType cache);

}  // namespace trivet::models
