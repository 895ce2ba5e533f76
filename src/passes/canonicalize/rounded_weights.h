// Training that is aware of quantisation leaves float weights in a file, with the nodes that round
// them.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

/// `codes` as a constant, if they are such weights. Otherwise they are returned as they are.
Value with_rounding_done(Value codes);

}  // namespace trivet
