// Finds where a group's guards change their minds, so that its loops can be cut there and run
// without them. A concat then becomes one plain copy for each part.
#pragma once

#include <vector>

#include "schedule/group.h"

namespace trivet {

/// For each axis of the group's domain, rising positions from 0 to its size. Between two
/// neighbours, the guards that depend on that axis alone are constant. Some are left out if there
/// would be too much code.
std::vector<Dims> find_partitions(const Group& group);

}  // namespace trivet
