// Has an integer microkernel multiply the codes of a quantised matmul, where each row and each
// column has one zero and one scale. What is left becomes its epilogue, by
//
//   sum (a - za)(w - zw) = sum(a w) - za sum(w) - zw (sum(a) - K za)
//
// On x86 without VNNI, the matmul is an `ordered_matmul` if `order_steps` finds an order.
//
// Given
//   c = input u8[n,4]
//   z = constant u8[1,1] {3}
//   d = constant i8[4,2] {1, 2, 3, 4, 5, 6, 7, 8}
//   o = constant i8[1,1] {0}
// it turns
//   x = dequantise(c, z, blocks=[1,1])
//   w = dequantise(d, o, blocks=[1,1])
//   y = matmul(x, w)
// into
//   p = matmul(c, d, widening=[1])
//   t = constant i32[1,2] {48, 60}
//   u = broadcast(t, shape=[n,2])
//   y = sub(p, u)
#pragma once

#include "ir/graph/graph.h"
#include "target/cpu.h"

namespace trivet::cpu {

Graph lower_integer_matmuls(const Graph& graph, const Cpu& target);

}  // namespace trivet::cpu
