#pragma once

#include <string_view>

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// As NumPy's `einsum`. The operands are contracted in pairs, the cheapest first, by matrix
/// products that have their weights on the right, where they can be packed.
Value einsum(std::string_view equation, const Values& values);

}  // namespace trivet::ops
