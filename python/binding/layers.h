#pragma once

#include <nanobind/nanobind.h>

namespace trivet::python {

/// Adds the layers of networks to the module of operators.
void bind_layers(nanobind::module_& m);

}  // namespace trivet::python
