// A checkpoint that `sentence-transformers` saved: a Transformer, and the modules that turn its
// states into an embedding of each sentence.
#pragma once

#include <string>
#include <vector>

#include "frontend/huggingface/checkpoint.h"
#include "models/encoders/family.h"

namespace trivet::models {

class SentenceModel {
 public:
  /// `modules` are what the folder's modules.json lists.
  SentenceModel(std::string folder, std::vector<huggingface::SavedModule> modules);

  const std::string& transformer_folder() const { return modules_.front().folder; }

  /// False for a reranker, which is only a Transformer with a head of its own.
  bool embeds() const;

  /// The Transformer's `states`, and then each feature that the other modules make of them.
  Outputs embed(const TextModel& model, Value states) const;

 private:
  std::string folder_;
  std::vector<huggingface::SavedModule> modules_;
  Json settings_;  ///< The Transformer's.
};

}  // namespace trivet::models
