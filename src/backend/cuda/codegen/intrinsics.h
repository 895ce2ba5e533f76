// What a GPU's threads can do beyond the loop IR's own operations. Each is a call of a function in
// intrinsics.cuh. All 32 threads of a warp must reach a shuffle or a matrix operation together.
#pragma once

#include <array>

#include "ir/loop/builder.h"
#include "target/gpu.h"

namespace trivet::cuda {

inline constexpr int warp_size = 32;

inline bool has_warpgroups(const Gpu& gpu) { return gpu.capability == 90; }

inline constexpr std::array warpgroup_columns{16, 32, 48, 64, 96, 128, 192, 256};

/// The widest load or store, in bytes.
inline constexpr int widest_access = 16;

/// Waits for the block's other threads, and makes their stores visible.
void barrier(loop::Builder& b);
/// The same for the warp.
void warp_barrier(loop::Builder& b);

/// The `x` of the warp's thread whose number differs from this one's in the bits of `mask`.
loop::Value shuffle_xor(loop::Builder& b, const loop::Value& x, int mask);
/// Combines `x` by `op` over each `threads` of the warp that lie `stride` apart. Both are powers of
/// two. All of them get the result.
loop::Value fold_threads(loop::Builder& b, Op op, loop::Value x, int threads, int stride = 1);

/// e^x for float32, by the hardware. Its error is 2^-22, and 2^-24 times |x|. It gives no
/// denormals.
loop::Value rough_exp(loop::Builder& b, const loop::Value& x);

/// `Op::Max` of float32 in one instruction, where the sign of a zero does not matter.
loop::Value greater_of(loop::Builder& b, const loop::Value& x, const loop::Value& y);

/// See `KernelBuilder::times_ratio`. A division would branch, for operands that are extreme.
loop::Value times_ratio(loop::Builder& b, const loop::Value& x, const loop::Value& p,
                        const loop::Value& q);

/// ldmatrix: two or four 8x8 matrices of 16-bit elements from shared memory, as a uint32 each.
/// Thread 8i + r gives the address of row r of matrix i.
loop::Value load_matrices(loop::Builder& b, const loop::Value& row, int count, bool transposed);
/// mma.m16n8k16: `sums`, four float32, plus `rows` (four uint32) times `columns` (two). These hold
/// pairs of `half`. bfloat16 needs sm_80.
loop::Value multiply_matrices(loop::Builder& b, DType half, const loop::Value& rows,
                              const loop::Value& columns, const loop::Value& sums);

// wgmma, on sm_90. Four warps, a warpgroup, multiply together, each with 16 rows of sums that lie
// as the fragments of mma do. A square is 64 rows of 64 elements of 16 bits in shared memory, from
// a multiple of 1024 bytes on. It is swizzled: chunk c of row r has the place c xor r % 8 in that
// row.

/// Starts to add the square of `rows` times `columns` to `sums`. The columns lie in panels of
/// eight, and are any of `warpgroup_columns`.
loop::Value start_product(loop::Builder& b, const loop::Value& rows, const loop::Value& columns,
                          const loop::Value& sums);
/// `sums` plus the warp's `rows`, four fragments, times a square of columns, or its transpose.
loop::Value multiply_square(loop::Builder& b, const loop::Value& rows, const loop::Value& square,
                            bool transposed, const loop::Value& sums);
/// Waits for all the products that the warp has started but the latest `pending`.
void await_products(loop::Builder& b, int pending);
/// Keeps the compiler from moving any work on `sums` across this place, among the products.
loop::Value pin(loop::Builder& b, const loop::Value& sums);
/// Lets the products that follow the next barrier see what this thread has put in shared memory.
void show_to_products(loop::Builder& b);

/// cp.async: starts to copy 4, 8 or 16 aligned bytes to shared memory. Where `valid` is given and
/// false, it reads nothing and writes zeros. Before sm_80 the copy is done at once.
void start_copy(loop::Builder& b, const loop::Value& to, const loop::Value& from, int bytes,
                const loop::Value& valid = {});
/// Makes one group of the copies that this thread has started since the last.
void commit_copies(loop::Builder& b);
/// Waits for all of this thread's groups but the latest `pending`.
void await_copies(loop::Builder& b, int pending);

/// `LaunchContext::counters`, as uint32.
loop::Value counters(loop::Builder& b);
/// `LaunchContext::next_weight_bytes`.
Dim next_weight_bytes(loop::Builder& b);
/// Has the grid's threads share the work of bringing memory into the second-level cache.
void prefetch_together(loop::Builder& b, const loop::Value& start, const Dim& bytes);
/// Counts a uint32 up atomically, and gives what it was. After `count` arrivals it is 0 again.
/// It releases what was stored before it, and acquires what earlier arrivals released.
loop::Value arrive(loop::Builder& b, const loop::Value& counter, const Dim& count);
/// Loads one, two or four aligned float32 that another block has stored, past the first-level
/// cache.
loop::Value load_fresh(loop::Builder& b, const loop::Value& pointer, int lanes);

/// From sm_90 on, a kernel may start while earlier ones still run. Every kernel must call this
/// before it touches any memory but weights and its shared memory.
void await_earlier_kernels(loop::Builder& b);
/// Lets the next kernel start, once every block has called this or ended.
void admit_next_kernel(loop::Builder& b);

}  // namespace trivet::cuda
