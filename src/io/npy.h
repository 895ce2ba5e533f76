// NumPy's format for one array: a header that reads as a Python dict, then the elements.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "trivet/tensor.hpp"

namespace trivet {

/// Reads an array from a file of `file_bytes`. `read` fills its argument with the file's next
/// bytes, or throws. Throws InputError.
Tensor read_npy(uint64_t file_bytes, const std::function<void(std::span<std::byte>)>& read);

/// All that comes before the elements.
std::string npy_header(const Tensor& tensor);

}  // namespace trivet
