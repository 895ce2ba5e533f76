// Stopping the compiler at a stage, to read what it made.
#pragma once

#include <string>

#include "trivet/trivet.hpp"

namespace trivet {

/// `stage` is graph, fused, loops, llvm, asm or program; anything else is an InputError.
std::string emit(const std::string& source, const CompileOptions& options,
                 const std::string& stage);

}  // namespace trivet
