#pragma once

#include <memory>

#include "backend/backend.h"
#include "target/cpu.h"

namespace trivet::cpu {

std::unique_ptr<Backend> make_backend(Cpu target);

/// `find_cpu`, and also "cpu:<LLVM name>". Throws InputError for anything else.
Cpu resolve_target(const std::string& name);

}  // namespace trivet::cpu
