// What an artifact keeps of a checkpoint besides its network, to generate text with.
#pragma once

#include "models/decoders/decoder.h"

namespace trivet::models {

using Metadata = std::map<std::string, std::string>;

/// What `transformers` takes for a model that samples, and does not say.
inline constexpr int64_t usual_top_k = 50;

/// Those keys of format/generation.h that follow from the network.
Metadata context_metadata(const Decoder& decoder);

/// All of those keys, and the files of the tokenizer and its chat template under their own names.
/// A setting of generation_config.json that Trivet cannot obey is a ModelError.
Metadata generation_metadata(const std::string& folder, const Json& config, const Decoder& decoder);

}  // namespace trivet::models
