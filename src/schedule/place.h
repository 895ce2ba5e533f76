// Buffer assignment.
#pragma once

#include <map>
#include <vector>

#include "schedule/group.h"
#include "schedule/rules.h"

namespace trivet {

/// Where all stored values are.
struct Layout {
  struct Buffer {
    Value value;  ///< The one that fills it. The parts of a concat in place are slices of that.
    Dim bytes;
  };
  std::vector<Buffer> buffers;             ///< The inputs', then the others in order of first use.
  std::map<size_t, Placement> placements;  ///< By node id.

  PlacedGroup of(const Group& group) const;
};

/// Gives a placement to each input and output, and to each value that a group or control flow reads
/// or stores. Inputs, outputs and constants are dense, unless they are a state that is updated in
/// place.
Layout place(const Graph& graph, const std::vector<Group>& groups, const ScheduleRules& rules);

}  // namespace trivet
