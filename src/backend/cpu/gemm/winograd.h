// The transforms on both sides of a Winograd convolution's GEMM. A row of that GEMM is
// one tile of the image, and has a sum of its own for each point.
#pragma once

#include "backend/cpu/gemm/outliers.h"
#include "backend/cpu/gemm/output_transform.h"

namespace trivet::cpu {

/// Transforms each block of tiles into scratch memory. A tap is a point. Each tile is shown to
/// `outliers`.
std::unique_ptr<ALoader> make_winograd_tiles(KernelBuilder& b, const Gemm& gemm,
                                             const RowBlocks& blocks, const Outliers& outliers,
                                             int lanes);

/// Turns the sums of each tile back into pixels, and computes those again that it cannot vouch for.
std::unique_ptr<OutputTransform> make_winograd_output(KernelBuilder& b, const Gemm& gemm,
                                                      const Panels& panels, OutputStage& stage,
                                                      const Outliers& outliers);

}  // namespace trivet::cpu
