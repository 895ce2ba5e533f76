// A few rows of unsigned codes times 4-bit weights, straight from their bytes.
//
// Such a tile meets each weight only once, so centring the weights would be most of its work. It
// swaps the roles in x86's dot products instead: the weights are the unsigned side as they are, and
// the rows become signed. The zeros then come off once, times the sum of each row.
#pragma once

#include "backend/cpu/gemm/accumulators.h"

namespace trivet::cpu {

/// The exact sums over `depth` codes of each row less 128, times those from `bytes` on less their
/// `zeros`. They are row by row, with a vector for each of the zeros'.
std::vector<loop::Value> multiply_by_nibbles(loop::Builder& b, const Microkernel& microkernel,
                                             const AOperand& rows, const loop::Value& bytes,
                                             int64_t depth, const std::vector<loop::Value>& zeros);

}  // namespace trivet::cpu
