// What an artifact keeps of a GGUF file besides its network, to generate text with.
#pragma once

#include "io/gguf.h"
#include "models/decoders/generation_config.h"

namespace trivet::models {

/// As `generation_metadata` gives it for a checkpoint.
Metadata gguf_metadata(const GgufFile& file, const Decoder& decoder);

}  // namespace trivet::models
