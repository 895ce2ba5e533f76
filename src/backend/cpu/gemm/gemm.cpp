// Puts the kernel of a matmul or a convolution together, from the loop nest and its parts:
//
//   A loader --+
//              +--> microkernel --> output transform --> output stage
//   B loader --+
//
// Winograd's convolution is an A loader and an output transform, and so is his inner product. A
// chained window is an output stage.
#include "backend/cpu/gemm/joined_groups.h"
#include "backend/cpu/gemm/loop_nest.h"
#include "backend/cpu/gemm/paired_rows.h"
#include "backend/cpu/gemm/saturation.h"
#include "backend/cpu/gemm/templates.h"
#include "backend/cpu/gemm/winograd.h"
#include "ir/expr/shape.h"
#include "ir/primitives/block_matmul.h"

namespace trivet::cpu {
namespace {

Gemm gemm_of(const Values& anchors) {
  Gemm gemm(anchors[0]);
  // A line buffer, of the input or of the result, belongs to one image.
  const bool has_line_buffer = anchors.size() > 1 || (gemm.has_window() && gemm.winograd.empty());
  if (gemm.is_conv() && !has_line_buffer) gemm.join_images();
  return gemm;
}

Dim emit_dense_gemm(KernelBuilder& b, const Cpu& target, const Values& anchors) {
  const Gemm gemm = gemm_of(anchors);
  const Microkernel microkernel = choose_microkernel(target, *gemm.anchor);
  const Panels panels(b, gemm, microkernel);
  const std::unique_ptr<OutputStage> stage =
      anchors.size() > 1 ? make_chained_window(b, target, gemm, panels, anchors[1])
                         : make_epilogue(b, target, gemm, panels);
  const RowBlocks rows = stage->blocks();

  const auto emit_with = [&](ALoader& a, const auto& make_output) {
    const bool transforms_weights = !gemm.winograd.empty() && gemm.weights().dtype() == DType::I8;
    const int64_t span = gemm.anchor->is(prim::block_matmul) ? BlockLayout::run : 1;
    const KBlocks k_blocks = transforms_weights ? KBlocks(a, gemm.winograd[1].points())
                                                : KBlocks(target, microkernel, a, span);
    const PartialSums sums(b, gemm, panels, rows, k_blocks);
    const std::unique_ptr<BLoader> weights =
        (transforms_weights ? make_winograd_weights : make_b_loader)(b, gemm, panels, k_blocks);
    const std::unique_ptr<OutputTransform> output = make_output();
    return emit_loop_nest(b, target, {gemm, panels, rows, k_blocks, sums, a, *weights, *output});
  };
  if (!gemm.winograd.empty() && is_widening(*gemm.anchor)) {
    return emit_with(*make_winograd_tiles(b, gemm, rows, nullptr, microkernel),
                     [&] { return make_exact_winograd_output(b, gemm, panels, *stage); });
  }
  if (!gemm.winograd.empty()) {
    const Outliers outliers(b, gemm, rows.longest, microkernel.lanes);
    return emit_with(*make_winograd_tiles(b, gemm, rows, &outliers, microkernel), [&] {
      return make_checked_winograd_output(b, gemm, panels, *stage, outliers);
    });
  }
  const Dim most_rows = min(rows.longest, rows.rows);
  if (microkernel.type.pair != nullptr) {
    PairedRows a(b, gemm, most_rows, microkernel.lanes);
    return emit_with(a, [&] { return std::make_unique<PairedOutput>(b, gemm, panels, *stage, a); });
  }
  if (microkernel.type.has_streaks && !gemm.order()) {
    WatchedRows a(b, gemm, most_rows, microkernel);
    return emit_with(
        a, [&] { return std::make_unique<SaturationRepair>(b, gemm, panels, *stage, a); });
  }
  return emit_with(*make_a_loader(b, gemm, most_rows, microkernel), [&] {
    return gemm.has_joined_groups() ? std::make_unique<JoinedGroupsOutput>(b, gemm, panels, *stage)
                                    : std::make_unique<OutputTransform>(b, gemm, panels, *stage);
  });
}

}  // namespace

Dim emit_gemm(KernelBuilder& b, const Cpu& target, const Values& anchors) {
  if (rounds_rows(*anchors[0])) return emit_block_gemm(b, target, anchors);
  const Gemm gemm(anchors[0]);
  const Dim rows = product(gemm.m);
  // For one row both have a task for each panel, so where both are emitted, the later count serves.
  Dim tasks;
  b.when_holds(
      gemm.sparse_width() ? 1 - rows : -1,
      [&] { tasks = rows * emit_sparse_gemv(b, target, gemm.anchor); },
      [&] { tasks = emit_dense_gemm(b, target, anchors); });
  return tasks;
}

}  // namespace trivet::cpu
