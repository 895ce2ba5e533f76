// NumPy's .npz files: zip archives with an .npy file per array.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "io/npy.h"
#include "trivet/model.hpp"

namespace trivet {

/// Takes compressed archives too, and a lone NAME.npy as the one array NAME. Throws InputError or
/// FileError.
NamedTensors read_npz(const std::string& path);

/// The same, but the elements are read only as they are taken.
std::map<std::string, ArrayStream> stream_npz(const std::string& path);

/// Writes the file whole, or not at all.
void write_npz(const std::string& path, const std::vector<std::pair<std::string, Tensor>>& arrays);

}  // namespace trivet
