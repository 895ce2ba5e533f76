// The loops around a microkernel. A task is one panel of B against one block of rows of A:
//
//   for each block of rows:          packed first, if it has to be
//     for each group of panels:      whose partial sums fit in scratch memory
//       for each block of K:         the rows' share of it stays in the second-level cache
//         for each panel:            whose weights were fetched during the panel before
//           for each tile of rows:   which fetches its share of the next weights
//             run the microkernel, and after the last block of K hand the sums on
//
// Where A and B come from, and where the sums go, is left to the parts. Every sum is taken in an
// order that depends on the dims alone.
#pragma once

#include "backend/cpu/gemm/b_loader.h"
#include "backend/cpu/gemm/output_transform.h"

namespace trivet::cpu {

/// The scratch memory in which sums wait: for the next block of K, or for the output stage.
struct PartialSums {
  PartialSums(KernelBuilder& b, const Gemm& gemm, const Panels& panels, const RowBlocks& rows,
              const KBlocks& k_blocks);

  bool span_k_blocks;  ///< Otherwise they are those of one tile.
  Dim panels_at_once;
  int64_t row_stride;
  loop::Value memory;
};

struct GemmParts {
  const Gemm& gemm;
  const Panels& panels;
  const RowBlocks& rows;
  const KBlocks& k_blocks;
  const PartialSums& sums;
  ALoader& a;
  BLoader& b;
  OutputTransform& output;
};

/// Returns the number of tasks.
Dim emit_loop_nest(KernelBuilder& b, const Cpu& target, const GemmParts& parts);

}  // namespace trivet::cpu
