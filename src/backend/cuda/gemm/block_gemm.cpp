#include "backend/cuda/gemm/block_gemm.h"

#include <algorithm>

namespace trivet::cuda {

BlockGemm::BlockGemm(KernelBuilder& b, const Gpu& gpu, const GpuGemm& gemm, const Dims& item,
                     const Tiling& tiling)
    : b_(b),
      tiling_(tiling),
      on_tensor_cores_(gemm.suits_tensor_cores(gpu)),
      left_(b, gemm.left(item), OperandTile::Side::Left, tiling.rows, tiling.depth,
            tiling.threads(), tiling.by_warpgroups),
      right_(b, gemm.right(item), OperandTile::Side::Right, tiling.columns, tiling.depth,
             tiling.threads()),
      steps_(ceil_div(gemm.k, int64_t{tiling.depth} * tiling.splits)),
      ahead_(proves_le(steps_, tiling.stages) ? tiling.stages : tiling.steps_ahead()) {}

int64_t BlockGemm::bytes() const {
  return std::max(tiling_.stages * (left_.bytes() + right_.bytes()), tiling_.sums_bytes());
}

Staged BlockGemm::left(const loop::Value& memory, const Dim& step) const {
  return {left_, b_.offset(memory, step % tiling_.stages * (left_.bytes() + right_.bytes()))};
}

Staged BlockGemm::right(const loop::Value& memory, const Dim& step) const {
  return {right_, b_.offset(left(memory, step).memory, left_.bytes())};
}

Dim BlockGemm::first_k(const Corner& corner, const Dim& step) const {
  return (corner.split * steps_ + step) * tiling_.depth;
}

void BlockGemm::stage_left(const loop::Value& memory, const Corner& corner, const Dim& step) {
  left_.stage(left(memory, step).memory, corner.row, first_k(corner, step));
}

void BlockGemm::stage_right(const loop::Value& memory, const Corner& corner, const Dim& step) {
  right_.stage(right(memory, step).memory, corner.column, first_k(corner, step));
}

void BlockGemm::start_constants(const loop::Value& memory, const Corner& corner) {
  if (!right_.is_constant()) return;
  b_.comment("Start to copy weights, which no earlier kernel can change.");
  b_.loop(min(ahead_, steps_), [&](const Dim& step) { stage_right(memory, corner, step); });
}

void BlockGemm::start_others(const loop::Value& memory, const Corner& corner) {
  b_.comment(fmt::format("Fill the pipeline: {} of its {} stages.", ahead_, tiling_.stages));
  b_.loop(ahead_, [&](const Dim& step) {
    b_.when_holds(steps_ - 1 - step, [&] {
      stage_left(memory, corner, step);
      if (!right_.is_constant()) stage_right(memory, corner, step);
    });
    commit_copies(b_);
  });
}

void BlockGemm::multiply(const loop::Value& memory, const Corner& corner) {
  b_.comment(fmt::format(
      "Multiply {} rows by {} columns, {} deep at each step, in {}x{}x{} warps{}.", tiling_.rows,
      tiling_.columns, tiling_.depth, tiling_.row_warps, tiling_.column_warps, tiling_.depth_warps,
      tiling_.by_warpgroups ? ", by fours" : ""));
  Accumulators sums(b_, tiling_, on_tensor_cores_, steps_);
  b_.loop(steps_, [&](const Dim& step) {
    await_copies(b_, ahead_ - 1);
    if (tiling_.by_warpgroups) show_to_products(b_);
    barrier(b_);
    const auto multiply = [&] { sums.multiply(left(memory, step), right(memory, step)); };
    // Whichever takes longer to finish is started first.
    if (tiling_.by_warpgroups) multiply();
    b_.when_holds(steps_ - 1 - (step + ahead_), [&] {
      const Dim later = b_.let(step + ahead_, steps_);
      stage_left(memory, corner, later);
      stage_right(memory, corner, later);
    });
    commit_copies(b_);  // Even an empty group keeps the count that is waited for right.
    if (!tiling_.by_warpgroups) return multiply();
    await_products(b_, tiling_.steps_behind());
  });
  sums.finish();
  barrier(b_);
  sums.store(memory);
  barrier(b_);
}

}  // namespace trivet::cuda
