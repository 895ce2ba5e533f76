// A rotation that spreads a row's outliers over their neighbours, so that it rounds better.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

inline constexpr int64_t hadamard_size = 16;

namespace prim {
/// (x, factors): multiplies each row by the vector of factors, and then each block of
/// `hadamard_size` by Hadamard's matrix of 1 and -1. Applying that twice multiplies by the size.
extern const Primitive hadamard;
}  // namespace prim

}  // namespace trivet
