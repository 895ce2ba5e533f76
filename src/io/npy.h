// NumPy's format for one array: a header that reads as a Python dict, then the elements.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "trivet/tensor.hpp"

namespace trivet {

/// Fills its argument with a file's next bytes, or throws.
using ReadBytes = std::function<void(std::span<std::byte>)>;

/// An array whose elements are taken in row-major order, some at a time.
class ArrayStream {
 public:
  explicit ArrayStream(const Tensor& whole);
  /// Reads the header of a file of `file_bytes`. Throws InputError.
  ArrayStream(uint64_t file_bytes, const ReadBytes& read);

  const std::vector<int64_t>& shape() const { return shape_; }
  /// The next elements, of which so many must be left.
  Tensor take(const std::vector<int64_t>& shape);

 private:
  DType dtype_ = DType::F32;
  std::vector<int64_t> shape_;
  bool is_big_endian_ = false;
  ReadBytes read_;
};

/// All of such a file.
Tensor read_npy(uint64_t file_bytes, const ReadBytes& read);

/// All that comes before the elements.
std::string npy_header(const Tensor& tensor);

}  // namespace trivet
