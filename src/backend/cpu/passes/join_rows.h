// A fusion rule. Neighbouring groups that all work along the same rows become one, which stores
// several results and meets each row while it is in the first-level cache. It turns
//   y = group(x) { a layer norm }
//   low = group(y) { reduce_min }
//   high = group(y) { reduce_max }
//   scale = group(low, high) { ... }
//   codes = group(y, scale) { ... }
// into one kernel that stores y, the scale and the codes.
#pragma once

#include "schedule/materialise.h"

namespace trivet::cpu {

void join_rows(const Graph& graph, Materialised& materialised);

}  // namespace trivet::cpu
