// The block formats in which GGUF files hold quantised weights.
#pragma once

#include <string_view>

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// The float32 tensor of `shape` that a vector of bytes holds in `format`, such as "q4_0".
Value decode_gguf(Value bytes, std::string_view format, const Dims& shape);

}  // namespace trivet::ops
