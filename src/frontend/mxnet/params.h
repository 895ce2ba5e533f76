// Files of weights: MXNet's own `.params`, and the `.npz` that MXNet 2 writes under that name.
#pragma once

#include <string>

#include "trivet/model.hpp"

namespace trivet::mxnet {

/// Tells the format by its content. Dense tensors in MXNet's own
/// format stay in the mapped file, and are read-only. Throws InputError or FileError.
NamedTensors read_params(const std::string& path);

/// MXNet puts "arg:" or "aux:" before the names in a checkpoint.
bool has_prefix(std::string_view name);
NamedTensors without_prefixes(const NamedTensors& tensors);

}  // namespace trivet::mxnet
