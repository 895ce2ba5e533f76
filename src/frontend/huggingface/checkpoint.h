// Reading the files of a checkpoint: a folder that `transformers` saved, or one from the hub.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/json.h"
#include "io/safetensors.h"
#include "trivet/error.hpp"

namespace trivet::huggingface {

/// A checkpoint that is sound, but that only its own library can read.
class Unsupported : public ModelError {
 public:
  using ModelError::ModelError;
};

/// config.json. A checkpoint with an adapter is refused, since its weights are not the model's.
Json read_config(const std::string& folder);

/// A JSON file that may be missing, and then is an empty object.
Json read_settings(const std::string& folder, std::string_view name);

/// All the bytes of a file that may be missing.
std::optional<std::string> read_whole(const std::string& folder, std::string_view name);

/// Those of a tokenizer's files that the folder has, by their names.
std::map<std::string, std::string> read_tokenizer_files(const std::string& folder);

/// Maps the file that the config's `transformers_weights` names; or model.safetensors; or else the
/// shards that model.safetensors.index.json lists.
StoredTensors read_tensors(const std::string& folder, const Json& config);

/// A step of a model that `sentence-transformers` saved.
struct SavedModule {
  std::string type;  ///< A Python class, with its package.
  std::string folder;
};

/// What modules.json lists, in order. Empty if there is no such file.
std::vector<SavedModule> read_modules(const std::string& folder);

}  // namespace trivet::huggingface
