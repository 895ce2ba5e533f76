// Concats that no kernel computes, since their parts are stored as slices of one buffer.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

/// Marks the concats that are worth making in place, and gives each a copy of any part that has to
/// lie elsewhere. No other pass may follow. Unless `enabled`, it only removes such marks.
Graph concat_in_place(const Graph& graph, bool enabled);

}  // namespace trivet
