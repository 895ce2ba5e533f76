// Matmuls and convolutions. A block takes one tile of the result, or one split of a tile's K:
//
//   start copying the first weights         while the kernel before this one may still run
//   wait for that kernel
//   start copying the first rows, and load what the epilogue needs
//   multiply, step by step
//   let the next kernel start
//   if K is split: publish the sums, and end unless they are the tile's last
//   run the epilogue
#include <algorithm>

#include "backend/cuda/gemm/templates.h"
#include "backend/cuda/gemm/tile_epilogue.h"
#include "ir/expr/shape.h"

namespace trivet::cuda {
namespace {

/// Runs `body` in that one of `blocks` which is the last to get here. It sees what all have stored.
void when_last(KernelBuilder& b, const Dim& thread, const Dim& counter, int blocks,
               const loop::Builder::Body& body) {
  const loop::Value arrivals = b.shared(DType::U32, 1);
  barrier(b);
  b.when_holds(-thread, [&] {
    fence(b);
    b.store(arrivals, arrive(b, b.offset(counters(b), counter), blocks));
    fence(b);
  });
  barrier(b);
  const loop::Value earlier = b.convert(b.load(arrivals, 1), DType::I64);
  b.when(b.apply(Op::Equal, {earlier, b.index(blocks - 1)}), body);
}

class GemmKernel {
 public:
  GemmKernel(KernelBuilder& b, const Gpu& gpu, Value anchor)
      : b_(b), gpu_(gpu), gemm_(anchor), tiling_(choose_tiling(gpu, gemm_)) {}

  Dim emit() {
    const Dims item = place_block();
    BlockGemm block(b_, gpu_, gemm_, item, tiling_);
    TileEpilogue epilogue(b_, gemm_, item, tiling_, corner_);
    const loop::Value memory = b_.shared(DType::U8, std::max(block.bytes(), tiling_.claimed_bytes));
    block.start_constants(memory, corner_);
    await_earlier_kernels(b_);
    block.start_others(memory, corner_);
    b_.comment("Load ahead for the epilogue, and for the next GEMM.");
    epilogue.preload();
    prefetch_next_weights();
    block.multiply(memory, corner_);
    // Any sooner, the next kernel's blocks crowd onto whichever multiprocessors have room.
    admit_next_kernel(b_);
    const auto sums = [&](const Dim& row, const Dim& column) {
      return read_sums(b_, tiling_, memory, row, column, epilogue.lanes());
    };
    if (tiling_.splits == 1) {
      epilogue.finish(sums);
    } else {
      join_splits(epilogue, sums);
    }
    return tiles_ * tiling_.splits;
  }

 private:
  void prefetch_next_weights() {
    // Well within any GPU's second-level cache: a T4 has 100 KiB for each multiprocessor.
    const int64_t most_bytes = int64_t{gpu_.multiprocessors} * (36 << 10);
    prefetch_together(b_, b_.next_weights(DType::U8), min(next_weight_bytes(b_), most_bytes));
  }

  /// Finds the block's tile, and returns its item.
  Dims place_block() {
    const Dim rows = product(gemm_.m);
    const Dim down = ceil_div(rows, tiling_.rows);
    const Dim across = ceil_div(gemm_.n, tiling_.columns);
    const Dim items = product(gemm_.batch);
    tiles_ = items * down * across;
    const Dim task = b_.task(tiles_ * tiling_.splits);
    tile_ = b_.let(task / tiling_.splits, tiles_);
    // Blocks that run together share the larger operand, which is then read from memory once.
    const bool row_by_row = likely(rows) > likely(gemm_.n);
    const Dims at =
        unflatten(tile_, row_by_row ? Dims{items, down, across} : Dims{items, across, down});
    corner_ = {b_.let(at[row_by_row ? 1 : 2], down) * tiling_.rows,
               b_.let(at[row_by_row ? 2 : 1], across) * tiling_.columns,
               b_.let(task % tiling_.splits, tiling_.splits)};
    return gemm_.item(b_, at[0]);
  }

  /// The last block of a tile adds the splits in their own order, so the result does not depend on
  /// which that is.
  void join_splits(TileEpilogue& epilogue, const TileEpilogue::Sums& sums) {
    const Dims shape{tiles_, tiling_.splits, tiling_.rows, tiling_.columns};
    const loop::Value scratch = b_.scratch(DType::F32, product(shape));
    const auto slot = [&](const Dim& split, const Dim& row, const Dim& column) {
      return b_.offset(scratch, dot({tile_, split, row, column}, dense_strides(shape)));
    };
    b_.comment(fmt::format("{} blocks share the depth. The last to publish its sums goes on.",
                           tiling_.splits));
    epilogue.for_vectors([&](const Dim& row, const Dim& column) {
      b_.store(slot(corner_.split, row, column), sums(row, column));
    });
    when_last(b_, b_.thread(tiling_.threads()), tile_, tiling_.splits, [&] {
      epilogue.finish([&](const Dim& row, const Dim& column) {
        const auto share = [&](int i) {
          return load_fresh(b_, slot(i, row, column), epilogue.lanes());
        };
        loop::Value total = share(0);
        for (int i = 1; i < tiling_.splits; ++i) total = b_.apply(Op::Add, {total, share(i)});
        return total;
      });
    });
  }

  KernelBuilder& b_;
  const Gpu& gpu_;
  GpuGemm gemm_;
  Tiling tiling_;
  Dim tiles_;
  Dim tile_;  ///< The block's.
  Corner corner_;
};

}  // namespace

Dim emit_gemm(KernelBuilder& b, const Gpu& gpu, Value anchor) {
  return GemmKernel(b, gpu, anchor).emit();
}

}  // namespace trivet::cuda
