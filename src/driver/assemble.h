// From kernels to the program that launches them.
#pragma once

#include "driver/pipeline.h"
#include "runtime/program.h"

namespace trivet {

/// The program's buffers are those of `lowered.layout`, in their order.
Program assemble(const Lowered& lowered);

}  // namespace trivet
