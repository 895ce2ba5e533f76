// A compiled model's stored weights: reading them, and putting others in their place.
#pragma once

#include "runtime/exec/executable.h"
#include "trivet/model.hpp"

namespace trivet::runtime {

/// Views of the weights, which keep `owner` alive. There are none if the artifact lacks them.
NamedTensors constants(const Executable& executable, const std::shared_ptr<const void>& owner);

/// Whether each of `given` is the very view that `constants` gives under its name.
bool are_its_own(const Executable& executable, const NamedTensors& given);

/// A copy of the artifact, with `given` in place of the weights of the same names.
SharedBytes with_constants(const Executable& executable, const NamedTensors& given);

SharedBytes without_constants(const Executable& executable);

}  // namespace trivet::runtime
