// Finding the parts of attention in a graph.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

/// Whether `x` is a float32 matmul with a matrix of its own for each head. That of a lone head has
/// no batch axes.
bool is_matmul_by_head(Value x);

/// Such a matmul, from which elementwise work and reshapes lead to `scores`. Null if there is none.
Value matmul_behind(Value scores);

/// What an element of `x` is an element of, behind views and upcasts, and its index there.
std::pair<Value, Dims> stored_element(Value x, Dims index);

}  // namespace trivet
