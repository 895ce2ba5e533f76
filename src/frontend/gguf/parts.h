// A model that is split into files such as NAME-00002-of-00003.gguf.
#pragma once

#include "io/gguf.h"

namespace trivet::gguf {

/// The whole of the model that `content` is, or is any part of: the first part's metadata, and the
/// tensors of all. `path` is empty if the content is from no file.
GgufFile read_model(const SharedBytes& content, const std::string& path);

}  // namespace trivet::gguf
