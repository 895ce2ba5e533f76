// Rules on the values of a model's inputs, where `Graph::check` has those on their sizes.
#pragma once

#include <string>

#include "ir/graph/graph.h"

namespace trivet {

/// `x`, unless any of the bools `broken`, which broadcast to it, is true. The run then ends in an
/// InputError that names the current source node and `fault`.
Value refuse_where(Value broken, const std::string& fault, Value x);

}  // namespace trivet
