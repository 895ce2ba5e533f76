// Python's keyword arguments as C++ options. A value of the wrong type is an InputError.
#pragma once

#include "arrays.h"
#include "trivet/trivet.hpp"

namespace trivet::python {

/// `options` has a key for every field.
CompileOptions to_compile_options(const nb::dict& options);

Executor to_executor(nb::handle name);

SizeValues to_dims(nb::handle dims);

}  // namespace trivet::python
