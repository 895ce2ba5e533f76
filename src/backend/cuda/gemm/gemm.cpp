// Matmuls and convolutions. A block takes one tile of the result, or one split of a tile's K:
//
//   start copying the first weights         while the kernel before this one may still run
//   wait for that kernel
//   start copying the first rows, and load what the epilogue needs
//   let the next kernel start
//   multiply, step by step
//   if K is split: publish the sums, and end unless they are the tile's last
//   run the epilogue
#include <algorithm>

#include "backend/cuda/gemm/splits.h"
#include "backend/cuda/gemm/templates.h"
#include "backend/cuda/gemm/tile_epilogue.h"
#include "backend/cuda/kernels/threads.h"
#include "ir/expr/shape.h"

namespace trivet::cuda {
namespace {

class GemmKernel {
 public:
  GemmKernel(KernelBuilder& b, const Gpu& gpu, const GpuGemm& gemm, const Tier& tier)
      : b_(b),
        gpu_(gpu),
        gemm_(gemm),
        tiling_(tier.tiling),
        down_(proves_le(tier.most_rows, tiling_.rows)
                  ? 1
                  : ceil_div(min(product(gemm.m), tier.most_rows), tiling_.rows)),
        tiles_(product(gemm.batch) * down_ * across_) {}

  Dim blocks() const { return tiles_ * tiling_.splits; }

  void emit(const loop::Value& memory) {
    const Dims item = place_block();
    BlockGemm block(b_, gpu_, gemm_, item, tiling_);
    TileEpilogue epilogue(b_, result_of(gemm_, item), tiling_, corner_);
    block.start_constants(memory, corner_);
    await_earlier_kernels(b_);
    block.start_others(memory, corner_);
    b_.comment("Load ahead for the epilogue.");
    epilogue.preload();
    admit_next_kernel(b_);
    // Weights that were too many to prefetch keep the memory busy until the multiplying ends.
    const bool streams = !proves_le(gemm_.n * gemm_.k * gemm_.element_bytes(), most_prefetched_);
    if (!streams) prefetch_next_weights();
    block.multiply(memory, corner_);
    if (streams) prefetch_next_weights();
    const auto sums = [&](const Dim& row, const Dim& column, int lanes) {
      return read_sums(b_, tiling_, memory, row, column, lanes);
    };
    if (tiling_.splits == 1) {
      epilogue.finish(sums);
    } else {
      join_splits(epilogue, sums);
    }
  }

 private:
  void prefetch_next_weights() {
    prefetch_together(b_, b_.next_weights(DType::U8), min(next_weight_bytes(b_), most_prefetched_));
  }

  /// Finds the block's tile, and returns its item.
  Dims place_block() {
    const Dim items = product(gemm_.batch);
    const Dim task = b_.task(blocks());
    tile_ = b_.let(task / tiling_.splits, tiles_);
    // Blocks that run together share the larger operand, which is then read from memory once.
    const bool row_by_row = likely(down_) * tiling_.rows > likely(gemm_.n);
    const Dims at =
        unflatten(tile_, row_by_row ? Dims{items, down_, across_} : Dims{items, across_, down_});
    corner_ = {b_.let(at[row_by_row ? 1 : 2], down_) * tiling_.rows,
               b_.let(at[row_by_row ? 2 : 1], across_) * tiling_.columns,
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
      b_.store(slot(corner_.split, row, column), sums(row, column, epilogue.lanes()));
    });
    b_.when(arrives_last(b_, b_.thread(tiling_.threads()), b_.shared(DType::U32, 1), tile_,
                         tiling_.splits),
            [&] {
              epilogue.finish([&](const Dim& row, const Dim& column, int lanes) {
                const auto share = [&](int i) {
                  return load_fresh(b_, slot(i, row, column), lanes);
                };
                loop::Value total = share(0);
                for (int i = 1; i < tiling_.splits; ++i)
                  total = b_.apply(Op::Add, {total, share(i)});
                return total;
              });
            });
  }

  KernelBuilder& b_;
  const Gpu& gpu_;
  const GpuGemm& gemm_;
  Tiling tiling_;
  /// Well within any GPU's second-level cache: a T4 has 100 KiB for each multiprocessor.
  int64_t most_prefetched_ = int64_t{gpu_.multiprocessors} * (36 << 10);
  Dim down_;
  Dim across_ = ceil_div(gemm_.n, tiling_.columns);
  Dim tiles_;
  Dim tile_;  ///< The block's.
  Corner corner_;
};

/// Returns the number of blocks.
Dim emit_tiers(KernelBuilder& b, const Gpu& gpu, const GpuGemm& gemm, std::span<const Tier> tiers,
               const loop::Value& memory) {
  GemmKernel first(b, gpu, gemm, tiers[0]);
  const Dim room = tiers[0].most_rows - product(gemm.m);
  Dim others = 0;
  b.when_holds(
      room, [&] { first.emit(memory); },
      [&] { others = emit_tiers(b, gpu, gemm, tiers.subspan(1), memory); });
  const Dim is_first = max(min(room + 1, 1), 0);
  return is_first * first.blocks() + (1 - is_first) * others;
}

}  // namespace

Dim emit_gemm(KernelBuilder& b, const Gpu& gpu, Value anchor) {
  const GpuGemm gemm(anchor);
  const std::vector<Tier> tiers = choose_tiers(gpu, gemm, b.numerics().batch_invariant);
  int64_t bytes = 0;
  for (const auto& [most_rows, tiling] : tiers)
    bytes = std::max(bytes, BlockGemm(b, gpu, gemm, variables(gemm.batch), tiling).bytes());
  b.leave_registers_for(tiers.back().tiling.resident_blocks);
  Dim blocks = emit_tiers(b, gpu, gemm, tiers, b.shared(DType::U8, bytes));
  if (proves_le(blocks, gpu.multiprocessors)) spread_evenly(b, gpu, blocks);
  return blocks;
}

}  // namespace trivet::cuda
