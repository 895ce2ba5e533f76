// Sharing a kernel's work out among threads.
#pragma once

#include "backend/kernel_builder.h"

namespace trivet::cuda {

/// Four warps: one for each of a multiprocessor's schedulers.
inline constexpr int small_block = 128;

/// How many adjacent elements of a row of `length` a thread takes: 16 bytes of float32, or of
/// anything narrower that the group reads or stores. It divides the length, so no lane is masked.
int lanes_for(const KernelBuilder& b, const Dim& length);

/// Gives each of `count` items a thread, and returns the number of blocks.
Dim for_threads(KernelBuilder& b, const Dim& count, const loop::Builder::LoopBody& body);

/// Runs `body` for the items from `first` on in steps of `step`, below `count`.
void for_strided(KernelBuilder& b, const Dim& first, int step, const Dim& count,
                 const loop::Builder::LoopBody& body);

}  // namespace trivet::cuda
