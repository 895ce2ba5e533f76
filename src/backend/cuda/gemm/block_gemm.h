// One block's tile of a matmul. While its warps multiply one step of K, the next few are
// on their way into a ring of stages in shared memory. In the end the sums take the ring's place.
#pragma once

#include "backend/cuda/gemm/accumulators.h"

namespace trivet::cuda {

/// Where a block's tile begins.
struct Corner {
  Dim row;
  Dim column;
  Dim split = 0;
};

class BlockGemm {
 public:
  BlockGemm(KernelBuilder& b, const Gpu& gpu, const GpuGemm& gemm, const Dims& item,
            const Tiling& tiling);

  /// The shared memory that the functions below are given.
  int64_t bytes() const;

  /// Starts on those of the first steps' operands that are constants, or on those that are not.
  /// `multiply` needs both done, in that order.
  void start_constants(const loop::Value& memory, const Corner& corner);
  void start_others(const loop::Value& memory, const Corner& corner);
  /// Leaves the sums in `memory`, for any thread to read.
  void multiply(const loop::Value& memory, const Corner& corner);

 private:
  Staged left(const loop::Value& memory, const Dim& step) const;
  Staged right(const loop::Value& memory, const Dim& step) const;
  void stage_left(const loop::Value& memory, const Corner& corner, const Dim& step);
  void stage_right(const loop::Value& memory, const Corner& corner, const Dim& step);
  Dim first_k(const Corner& corner, const Dim& step) const;

  KernelBuilder& b_;
  Tiling tiling_;
  bool on_tensor_cores_;
  OperandTile left_;
  OperandTile right_;
  Dim steps_;  ///< Of one split.
  int ahead_;  ///< How many steps are on their way at a time.
};

}  // namespace trivet::cuda
