// Without VNNI, x86 multiplies bytes into 16-bit sums, and widening those costs as much again. So
// it pays to widen seldom, but no sum may overflow. Few streaks of neighbouring steps of K are safe
// from that in all of a panel's columns, yet nearly every step has safe company somewhere.
#pragma once

#include <optional>

#include "ir/graph/constant.h"

namespace trivet::cpu {

inline constexpr int64_t longest_streak = 4;

/// The operands and the attribute of an `ordered_matmul`.
struct OrderedWeights {
  Constant panels;
  Constant order;
  int64_t streak = 1;
};

/// Packs int8 `codes` of [K, N], for steps of four, in the longest streaks that take at most a
/// tenth more memory. Gives nothing for a lone step, or if too many weights are large for any.
std::optional<OrderedWeights> order_steps(const Constant& codes, int64_t width);

}  // namespace trivet::cpu
