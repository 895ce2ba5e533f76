// Blocks that share one tile of a result. Each publishes its part in scratch memory, and the last
// to do so joins them all in their own order, so the result does not depend on which that is.
#pragma once

#include "backend/kernel_builder.h"

namespace trivet::cuda {

/// Whether this block is the last of a tile's `splits` to get here. If so, `load_fresh` sees what
/// all have stored. `arrivals` is a uint32 in shared memory.
loop::Value arrives_last(KernelBuilder& b, const Dim& thread, const loop::Value& arrivals,
                         const Dim& tile, const Dim& splits);

}  // namespace trivet::cuda
