// A checkpoint as `sentence-transformers` reads it: a Transformer, and the modules that turn its
// states into an embedding of each sentence.
#pragma once

#include <string>
#include <vector>

#include "format/artifact.h"
#include "frontend/huggingface/checkpoint.h"
#include "models/layers/module.h"

namespace trivet::models {

/// The value of the option `head` for a model that gives nothing but its embeddings.
inline constexpr const char* embedding_head = "sentence-embedding";

class SentenceModel {
 public:
  /// A folder without a modules.json is only the Transformer, which then gets a usual pooling.
  explicit SentenceModel(std::string folder);

  /// Of the Transformer.
  const std::string& folder() const { return folder_; }
  const Json& config() const { return config_; }

  /// Whether it was saved to embed. A reranker is only a Transformer with a head of its own.
  bool embeds() const;
  /// Whether the modules read only the first token that is kept.
  bool reads_first_token() const;
  /// What the modules need besides the Transformer's inputs.
  std::vector<DeclaredInput> inputs() const;

  /// Each feature that the modules make of `states`, which are [batch, length, width]. The bools
  /// `kept` are false for padding.
  std::vector<NamedValue> features(Network& net, Value states, Value kept) const;
  /// The one of those that is the embedding.
  NamedValue embedding(Network& net, Value states, Value kept) const;

  /// The files that say how to tokenise, which prompts there are and how to score, and the
  /// `most_tokens` that the network takes.
  std::shared_ptr<const Metadata> metadata(int64_t most_tokens) const;

 private:
  /// The configs of its Pooling modules.
  std::vector<Json> poolings() const;

  std::string root_;
  std::vector<huggingface::SavedModule> modules_;
  std::string folder_;
  Json config_;
  Json settings_;  ///< The Transformer's.
};

}  // namespace trivet::models
