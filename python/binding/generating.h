// `_core.Generator`, over token ids.
#pragma once

#include <nanobind/nanobind.h>

namespace trivet::python {

void bind_generator(nanobind::module_& module);

}  // namespace trivet::python
