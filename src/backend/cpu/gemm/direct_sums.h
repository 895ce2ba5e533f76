// Winograd's method and joined groups let an input meet sums that it is no part of, where it should
// cancel or be multiplied by 0. A NaN, an infinity or a huge "no data" value does not. So their
// kernels test what they have summed, and compute the rare pixel that fails again, directly.
#pragma once

#include "backend/cpu/gemm/panels.h"

namespace trivet::cpu {

/// Sums of squares start here, to keep denormals away.
inline constexpr double energy_of_zeros = 1e-33;

/// The sum of the vectors' squares, lane by lane.
loop::Value energy(loop::Builder& b, const std::vector<loop::Value>& vectors);

/// Whether all the sums in `vectors` are finite, and far from overflowing.
loop::Value are_finite(loop::Builder& b, const std::vector<loop::Value>& vectors);

/// Whether a pixel's window holds nothing but zeros.
loop::Value sees_only_zeros(KernelBuilder& b, const Gemm& gemm, const Dims& item, const Dims& pixel,
                            int lanes);

/// Overwrites one pixel's `sums` for a panel with those that the anchor's definition gives.
void sum_directly(KernelBuilder& b, const Gemm& gemm, const Panels& panels, const Dims& item,
                  const Dims& pixel, const Dim& panel, const loop::Value& sums);

}  // namespace trivet::cpu
