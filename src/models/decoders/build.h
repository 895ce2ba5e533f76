// A decoder as a graph, with up to two entry points over its weights. The main one is
// the forward pass of `transformers`, and the other is what a generator runs.
#pragma once

#include "models/decoders/decoder.h"
#include "models/sentences/sentence_model.h"
#include "trivet/trivet.hpp"

namespace trivet::models {

/// What the options ask of a decoder.
struct DecoderEntries {
  bool has_main;
  bool has_head;
  bool generates;
  std::optional<DType> cache;              ///< Without one, the type of the embeddings decides.
  const SentenceModel* modules = nullptr;  ///< If they follow the main entry point's states.
  bool only_embeds = false;                ///< Whether their embedding is its only output.
  bool packs = false;

  std::vector<DeclaredInput> inputs() const;
};

/// Without a `checkpoint`, the model has its head unless the options say otherwise.
DecoderEntries choose_entries(const CompileOptions& options, const SentenceModel* checkpoint);

/// `net` has the inputs of `entries`. The graph has no metadata yet.
Graph build_decoder(Network&& net, const Decoder& decoder, const DecoderEntries& entries);

/// Its `model_type` is one of `decoder_types()`.
Graph import_decoder(const SentenceModel& checkpoint, const CompileOptions& options);

}  // namespace trivet::models
