// The back ends that a user's `target` names.
#pragma once

#include <memory>
#include <vector>

#include "backend/backend.h"
#include "trivet/trivet.hpp"

namespace trivet {

using Backends = std::vector<std::unique_ptr<Backend>>;

/// One for each target in the list, in the order in which `load` is to try them. Throws InputError
/// for an unknown name.
Backends make_backends(const CompileOptions& options);

/// The same for one model. If that multiplies no integers, their targets leave out the instructions
/// for it, and so its artifact runs on more machines.
Backends make_backends(const CompileOptions& options, const Graph& graph);

/// That one of them whose code this machine would run.
std::unique_ptr<Backend> make_backend(const CompileOptions& options);

}  // namespace trivet
