// What the package asks about ONNX without compiling anything.
#pragma once

#include "arrays.h"

namespace trivet::python {

/// Adds `describe_onnx`, `onnx_operators` and `onnx_opsets`.
void bind_onnx(nb::module_& module);

}  // namespace trivet::python
