// The engine that runs each kernel at once, on the run's team of threads.
#pragma once

#include "runtime/exec/engine.h"
#include "runtime/exec/executable.h"

namespace trivet::runtime {

std::unique_ptr<Engine> make_cpu_engine(const Executable& executable);

}  // namespace trivet::runtime
