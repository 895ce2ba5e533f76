// Composites that find elements, and give their positions as int64.
#pragma once

#include "ir/primitives/ordering.h"

namespace trivet::ops {

enum class Tie : uint8_t { First, Last };

/// Where the Min or Max is along `axis`, which is left with size 1. As in NumPy, a NaN wins both.
Value arg_extreme(Op op, Value x, int64_t axis, Tie tie = Tie::First);

/// The int64 positions along `axis` of the sorted elements: of all, or of the first `count`.
Value argsort(Value x, int64_t axis, Order order = Order::Ascending,
              const std::optional<Dim>& count = {});

/// 1 at the first maximum along `axis`, and 0 elsewhere.
Value hardmax(Value x, int64_t axis);

}  // namespace trivet::ops
