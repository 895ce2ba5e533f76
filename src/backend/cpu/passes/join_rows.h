// A fusion rule. Neighbouring groups that all work along the same rows become one, which stores
// several results and meets each row while it is in the first-level cache. It turns
//   y = group(x) { a layer norm }
//   z = group(y) { hadamard }
//   scale = group(z) { reduce_max, ... }
//   codes = group(z, scale) { ... }
// into one kernel that stores y, the scale and the codes.
#pragma once

#include "schedule/materialise.h"
#include "target/cpu.h"

namespace trivet::cpu {

void join_rows(const Graph& graph, const Cpu& target, Materialised& materialised);

}  // namespace trivet::cpu
