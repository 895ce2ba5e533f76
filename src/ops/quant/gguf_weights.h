// A quantised matrix of a GGUF file, as weights that stay in their few bits.
#pragma once

#include <string_view>

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// The float32 [rows, depth] that `bytes`, which are uint8 [rows, bytes of a row], hold in
/// `format`.
Value gguf_weights(Graph& graph, const Constant& bytes, std::string_view format, int64_t depth);

}  // namespace trivet::ops
