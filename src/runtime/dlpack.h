// Tensors to and from DLPack's structures.
#pragma once

#include <dlpack/dlpack.h>

#include "trivet/tensor.hpp"

namespace trivet::runtime {

DLDataType to_dlpack(DType type);

/// It keeps the elements alive until its `deleter` is called.
DLManagedTensor* to_dlpack(Tensor tensor);

/// Borrows the elements. Throws InputError for a tensor that kernels cannot read as it lies.
Tensor from_dlpack(const DLTensor& tensor);

}  // namespace trivet::runtime
