// What the package asks about MXNet without compiling anything.
#pragma once

#include "arrays.h"

namespace trivet::python {

/// Adds `read_params` and `mxnet_operators`.
void bind_mxnet(nb::module_& module);

}  // namespace trivet::python
