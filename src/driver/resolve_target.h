#pragma once

#include "target/target.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// The target that the options name. Throws InputError for an unknown name, and DeviceError for
/// this machine's processor or card if there is none to compile for.
Target resolve_target(const CompileOptions& options);

}  // namespace trivet
