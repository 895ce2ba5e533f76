#pragma once

#include "target/target.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// The targets that the options name, the best first, and one for each kind of processor. Throws
/// InputError for an unknown name, and DeviceError for this machine's processor or GPU if there is
/// none to compile for.
std::vector<Target> resolve_targets(const CompileOptions& options);

/// The one of them that would run here.
Target resolve_target(const CompileOptions& options);

}  // namespace trivet
