// What an artifact keeps of a checkpoint besides its network, to generate text with.
#pragma once

#include "models/decoders/decoder.h"

namespace trivet::models {

/// The keys of format/generation.h, and the files of the tokenizer and its chat template under
/// their own names. A setting of generation_config.json that Trivet cannot obey is a ModelError.
std::map<std::string, std::string> generation_metadata(const std::string& folder,
                                                       const Json& config, const Decoder& decoder);

}  // namespace trivet::models
