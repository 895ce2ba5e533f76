#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// Each row of `x` [rows, depth] times each of the `weights` [groups, depth, columns] that its row
/// of `groups` [rows, choices] picks, as a mixture of experts does. Gives [rows, choices, columns].
/// The work depends on the choices, so it runs on the VM.
Value grouped_matmul(Value x, Value weights, Value groups);

}  // namespace trivet::ops
