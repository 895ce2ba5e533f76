// A GGUF file's tensors, as the weights of a decoder.
#pragma once

#include "models/gguf/families.h"

namespace trivet::models {

/// The parameter that the network calls `name`, with its rows as `transformers` has them.
Network::Weight read_gguf_weight(Graph& graph, GgufContents& file, const GgufDecoder& decoder,
                                 const std::string& name, const std::vector<int64_t>& shape);

/// A vector, as float32. `name` is the file's.
Tensor read_gguf_floats(GgufContents& file, const std::string& name, int64_t length);

}  // namespace trivet::models
