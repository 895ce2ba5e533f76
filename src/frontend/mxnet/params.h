// Files of weights: MXNet's own `.params`, and the `.npz` that MXNet 2 writes under that name.
#pragma once

#include <string>

#include "trivet/model.hpp"

namespace trivet::mxnet {

/// Tells the format by its content, and applies `without_prefixes`. Dense tensors in MXNet's own
/// format stay in the mapped file, and are read-only. Throws InputError or FileError.
NamedTensors read_params(const std::string& path);

/// Removes the "arg:" and "aux:" that MXNet puts before the names of weights.
NamedTensors without_prefixes(const NamedTensors& tensors);

}  // namespace trivet::mxnet
