// B of a `block_matmul` whose rows stay floats.
#pragma once

#include "backend/cpu/gemm/b_loader.h"

namespace trivet::cpu {

/// It unpacks each block of K to floats in scratch memory, once for all its tiles. Such a block
/// must be whole runs.
std::unique_ptr<BLoader> make_block_loader(KernelBuilder& b, const Gemm& gemm, const Panels& panels,
                                           const KBlocks& k_blocks);

}  // namespace trivet::cpu
