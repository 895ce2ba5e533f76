// Tensors to and from Python's arrays. All of this needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "trivet/model.hpp"

namespace trivet::python {

namespace nb = nanobind;

/// Text from a model's file need not be UTF-8. Bytes that are not are escaped.
nb::str to_str(std::string_view text);

enum class Access : uint8_t { ReadWrite, ReadOnly };

/// Turns the arguments of one call into tensors, and its results into arrays of the same kind.
class Arrays {
 public:
  /// Shares the memory of a dense array, and copies any other. `name` is for errors.
  Tensor to_tensor(const std::string& name, nb::handle value);

  /// Takes a mapping from names to arrays.
  NamedTensors to_tensors(nb::handle mapping);

  /// A PyTorch tensor if one came in; else a NumPy array, or on a GPU something that speaks
  /// DLPack. It shares the tensor's memory.
  nb::object to_array(Tensor tensor, Access access = Access::ReadWrite) const;

  /// The CUDA stream in which the tensors on a GPU become ready.
  void* stream() const { return std::bit_cast<void*>(stream_.value_or(0)); }

 private:
  Tensor share_on_gpu(const std::string& name, nb::handle value);

  std::optional<uintptr_t> stream_;  ///< The first tensor on a GPU chooses it.
  nb::object torch_;                 ///< The module, once one of its tensors has come in.
};

}  // namespace trivet::python
