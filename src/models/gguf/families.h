// The families of decoders, as llama.cpp's converter writes them.
#pragma once

#include "models/decoders/decoder.h"
#include "models/gguf/contents.h"

namespace trivet::models {

/// Its parameters have Llama's names, whatever the family.
struct GgufDecoder : Decoder {
  /// The converter has moved the rows of the queries and the keys, so that the two which turn
  /// together are neighbours.
  bool pairs_neighbours = false;
  bool joins_gate = false;  ///< Its rows come first in the tensor of the layer beside it.
};

/// `family` is the file's general.architecture. A key that would change the result, and that no
/// Decoder can express, is a ModelError.
GgufDecoder read_gguf_decoder(const GgufValue& family, GgufContents& file);

}  // namespace trivet::models
