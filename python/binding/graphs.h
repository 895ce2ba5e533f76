// Graphs, their values and their sizes.
#pragma once

#include "arrays.h"

namespace trivet::python {

/// Adds `Graph`, `HeldValue` and `Size`.
void bind_graphs(nb::module_& module);

/// Adds the submodule `ops`, which has the functions of `src/ops` under their own names.
void bind_operators(nb::module_& module);

}  // namespace trivet::python
