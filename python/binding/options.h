// Python's keyword arguments as C++ options. A value of the wrong type is an InputError.
#pragma once

#include "arrays.h"
#include "driver/verification.h"

namespace trivet::python {

/// For both, `options` has a key for every keyword.
CompileOptions to_compile_options(const nb::dict& options);
VerifyOptions to_verify_options(const nb::dict& options);

Executor to_executor(nb::handle name);
std::string to_device_name(nb::handle name);

SizeValues to_dims(nb::handle dims);

}  // namespace trivet::python
