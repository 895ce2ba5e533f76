// Runs generated CUDA C++ on the host, for tests. The host's compiler builds the source as it is,
// with device.inc in the place of what only a GPU has, and each thread is a fiber. It catches
//
// - a missing barrier: each warp runs as far ahead as it may, and blocks, warps and threads go in
//   rising, falling and shuffled order;
// - a missing wait for cp.async: the destination is spoilt at once, and copied as late as it may
// be;
// - a stray or early read: shared memory is filled with NaNs, and ends at a guard page;
// - a wrong proof of alignment: each access of 8 or 16 bytes is checked;
// - an access before the wait for the previous kernel: two blocks first run up to that wait, with
//   only the weights readable.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace trivet::emulator {

struct Kernel;

/// Only takes note. The first launch builds all kernels that have been loaded by then.
std::shared_ptr<const Kernel> load(std::string source, std::string name, int capability);

/// `words` are the kernel's parameters. Each launch of it runs blocks, warps and threads in another
/// order than the last, and each as far ahead of the others as it may. Shared memory starts as
/// NaNs, and ends at a guard page. Throws std::runtime_error for what a GPU would not allow.
void launch(const Kernel& kernel, int64_t blocks, int threads, int shared_bytes,
            std::span<const uint64_t> words);

/// Runs only what the first and the last block do before they wait for earlier kernels, which a
/// GPU may do while those still run. Its copies arrive too.
void start_early(const Kernel& kernel, int64_t blocks, int threads, int shared_bytes,
                 std::span<const uint64_t> words);

}  // namespace trivet::emulator
