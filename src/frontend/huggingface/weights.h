// A checkpoint's tensors, by the names that `transformers` gives to its parameters today.
#pragma once

#include <string>

#include "io/safetensors.h"
#include "ir/graph/constant.h"

namespace trivet::huggingface {

class CheckpointWeights {
 public:
  /// A model with a head has `prefix`, such as "bert.", before the names of its body, and a bare
  /// one does not. Either may be loaded from the other's tensors.
  CheckpointWeights(const StoredTensors& tensors, std::string prefix);

  /// Takes in the tensors of another file, with `scope` before their names.
  void add(const StoredTensors& tensors, const std::string& scope);

  bool has(const std::string& name) const { return tensors_.contains(key(name)); }

  /// A tensor that is missing, or has another shape, is a ModelError.
  Constant read(const std::string& name, const std::vector<int64_t>& shape) const;

  /// Of two parameters that are one, a file may hold either, or both. Has `source` stand for both,
  /// unless it holds both and they differ. Returns whether it does.
  bool tie(const std::string& name, const std::string& source);

 private:
  /// What all spellings of a name have in common.
  std::string key(std::string name) const;

  std::string prefix_;
  StoredTensors tensors_;  ///< By key.
};

}  // namespace trivet::huggingface
