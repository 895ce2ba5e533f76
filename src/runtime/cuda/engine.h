// The engine that enqueues its work on a CUDA stream, and a whole plan as one CUDA graph.
#pragma once

#include "runtime/exec/engine.h"
#include "runtime/exec/executable.h"

namespace trivet::runtime {

std::unique_ptr<Engine> make_gpu_engine(const Executable& executable);

}  // namespace trivet::runtime
