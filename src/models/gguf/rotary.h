// Rotary positions, as a GGUF file describes them.
#pragma once

#include "models/decoders/decoder.h"
#include "models/gguf/contents.h"

namespace trivet::models {

Rotary read_gguf_rotary(GgufContents& file, const Decoder& decoder);

/// Those of the layers with a window, where they have their own. They are never scaled.
Rotary read_gguf_window_rotary(GgufContents& file, const Decoder& decoder);

}  // namespace trivet::models
