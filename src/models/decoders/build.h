// A decoder as a graph, with up to two entry points over its weights. The main one is
// the forward pass of `transformers`, and the other is what a generator runs.
#pragma once

#include "io/json.h"
#include "models/decoders/decoder.h"
#include "trivet/trivet.hpp"

namespace trivet::models {

/// What the options ask of a decoder.
struct DecoderEntries {
  bool has_main;
  bool has_head;
  bool generates;
  std::optional<DType> cache;  ///< Without one, the type of the embeddings decides.

  std::vector<DeclaredInput> inputs() const;
};

/// `was_saved_with_head` is asked only where the options leave that open.
DecoderEntries choose_entries(const CompileOptions& options,
                              const std::function<bool()>& was_saved_with_head);

/// `net` has the inputs of `entries`. The graph has no metadata yet.
Graph build_decoder(Network&& net, const Decoder& decoder, const DecoderEntries& entries);

/// A checkpoint. The `model_type` of `config` is one of `decoder_types()`.
Graph import_decoder(const std::string& folder, const Json& config, const CompileOptions& options);

}  // namespace trivet::models
