// Rounds float weights to codes in blocks of 32, with 16 more bits for each block.
#pragma once

#include "ir/primitives/block_weights.h"
#include "passes/optimize/quantise_weights.h"

namespace trivet {

/// `weights` are [columns, depth], and must be tame. With 4 bits, each block has a zero of its own.
/// The rounding is left as a recipe.
BlockWeights quantise_blocks(const Constant& weights, int64_t bits,
                             const AfterReading& after_reading);

}  // namespace trivet
