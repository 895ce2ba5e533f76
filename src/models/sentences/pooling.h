// The Pooling module of `sentence-transformers`.
#pragma once

#include "io/json.h"
#include "ir/graph/graph.h"

namespace trivet::models {

/// A vector for each sentence: the results of the config's modes, side by side. `states` is [batch,
/// length, width], and the bools `kept` are false for padding, which may be on either side.
Value pool_tokens(const Json& config, Value states, Value kept);
/// The same for one mode, such as "mean".
Value pool_tokens(std::string_view mode, Value states, Value kept);

bool pools_first_token(const Json& config);
/// Whether the tokens of a prompt should not be `kept`.
bool skips_prompt(const Json& config);

}  // namespace trivet::models
