// Values that constants alone decide, as recipes that cost nothing until they are loaded.
#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace trivet {

/// The result of a transpose, a reshape or a slice of `x`. Nothing for any other node.
std::optional<Constant> rearranged(const Node& node, const Constant& x);

/// `x`, if it is a constant that is only rearranged, unpacked or upcast, or is small.
std::optional<Constant> as_constant(Value x);

}  // namespace trivet
