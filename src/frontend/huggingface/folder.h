// Reading the files of a folder that `transformers` saved, or that came from the Hugging Face Hub.
#pragma once

#include <string>

#include "frontend/huggingface/safetensors.h"
#include "frontend/json.h"

namespace trivet::huggingface {

/// config.json.
Json read_config(const std::string& folder);

/// Maps model.safetensors, or else the shards that model.safetensors.index.json lists.
StoredTensors read_tensors(const std::string& folder);

}  // namespace trivet::huggingface
