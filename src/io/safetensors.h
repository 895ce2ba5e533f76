// The safetensors format: a length, a JSON header of that length, and then the tensors' bytes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/memory.h"
#include "trivet/tensor.hpp"

namespace trivet {

/// A tensor that lies within its file. Its type is left unread, since a checkpoint may hold tensors
/// that nothing uses.
struct StoredTensor {
  std::string name;
  std::string type;  ///< As the format spells it, such as "F32".
  std::vector<int64_t> shape;
  SharedBytes data;

  /// Points into the file, and so may be misaligned. Throws a ModelError unless the type is F32,
  /// F16 or BF16 and the bytes fit the shape.
  Tensor floats() const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

/// Errors call the file `place`.
StoredTensors read_safetensors(const SharedBytes& file, const std::string& place);

}  // namespace trivet
