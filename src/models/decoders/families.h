// The families of decoders, as `transformers` reads their configs.
#pragma once

#include "models/decoders/decoder.h"

namespace trivet::models {

/// The values of `model_type`.
std::vector<std::string> decoder_types();

/// A setting that would change the result, and that no Decoder can express, is a ModelError.
Decoder read_decoder(const Json& config);

}  // namespace trivet::models
