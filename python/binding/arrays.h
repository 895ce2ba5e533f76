// Tensors to and from Python's arrays. All of this needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "trivet/model.hpp"

namespace trivet::python {

namespace nb = nanobind;

/// Text from a model's file need not be UTF-8. Bytes that are not are escaped.
nb::str to_str(std::string_view text);

/// Turns the arguments of one call into tensors, and its results into arrays of the same kind.
class Arrays {
 public:
  /// Shares the memory of a dense array, and copies any other. `name` is for errors.
  Tensor to_tensor(const std::string& name, nb::handle value);

  /// Takes a mapping from names to arrays.
  NamedTensors to_tensors(nb::handle mapping);

  /// A NumPy array, or a PyTorch tensor if one came in. It shares the tensor's memory.
  nb::object to_array(Tensor tensor) const;

 private:
  nb::object torch_;  ///< The module, once one of its tensors has come in.
};

}  // namespace trivet::python
