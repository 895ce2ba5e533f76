// Sharing a kernel's work out among threads.
#pragma once

#include "backend/kernel_builder.h"
#include "target/gpu.h"

namespace trivet::cuda {

/// Four warps: one for each of a multiprocessor's schedulers.
inline constexpr int small_block = 128;

/// How many adjacent elements of a row of `length` a thread takes: 16 bytes of float32, or of
/// anything narrower that the group reads or stores. It divides the length, so no lane is masked.
int lanes_for(const KernelBuilder& b, const Dim& length);

/// The shared memory that the driver keeps for each block.
inline constexpr int64_t block_reserve = 1024;

/// Blocks that start early crowd onto whichever multiprocessors have room by then. This claims so
/// much shared memory that none can take more than its share of them.
void spread_evenly(KernelBuilder& b, const Gpu& gpu, const Dim& blocks);

/// Gives each of `count` items a thread, and returns the number of blocks.
Dim for_threads(KernelBuilder& b, const Dim& count, const loop::Builder::LoopBody& body);

/// Runs `body` for the items from `first` on in steps of `step`, below `count`.
void for_strided(KernelBuilder& b, const Dim& first, int step, const Dim& count,
                 const loop::Builder::LoopBody& body);

}  // namespace trivet::cuda
