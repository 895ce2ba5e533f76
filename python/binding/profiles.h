// Profiles, for `trivet.Profile` to wrap.
#pragma once

#include "arrays.h"

namespace trivet::python {

/// Adds `profile`, and the class of its result.
void bind_profiles(nb::module_& module);

}  // namespace trivet::python
