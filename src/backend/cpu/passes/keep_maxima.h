// A fusion rule. The greatest of all of a stored value's bit patterns, which is how dynamic
// quantisation finds a range, is kept by the kernel that stores the value. It turns
//   y = group(x, w) { matmul, gelu }
//   rows = group(y) { as_i32, reduce_max }
//   most = group(rows) { reduce_max }
// into one kernel that stores y and has `most` as a running maximum.
#pragma once

#include "schedule/materialise.h"

namespace trivet::cpu {

void keep_maxima(const Graph& graph, Materialised& materialised);

}  // namespace trivet::cpu
