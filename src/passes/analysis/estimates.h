#pragma once

#include "ir/graph/graph.h"

namespace trivet {

/// What a choice that depends on an image's sizes assumes of those that are symbolic: a batch of
/// one, and a model that is given 224 by 224 pixels.
std::vector<int64_t> typical_shape(Value image);

}  // namespace trivet
