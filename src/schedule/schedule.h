// The last phase: what is a kernel, and where its values lie.
#pragma once

#include <map>
#include <vector>

#include "schedule/place.h"

namespace trivet {

/// One graph, cut into groups that each have a kernel.
struct Schedule {
  std::vector<Group> groups;  ///< In the order that they run.
  Layout layout;
  std::vector<size_t> kernel_of;  ///< For each group. Groups of equal structure share one.
  std::map<size_t, std::vector<Schedule>> regions;  ///< By the id of their branch or loop.
};

/// Fuses and places, in the regions too. `kernel_of` is left for whoever writes the kernels.
Schedule schedule(const Graph& graph, const ScheduleRules& rules, bool fusing);

/// Throws InternalError unless each value that a group, control flow or the caller reads has been
/// stored by then, and has a placement.
void verify_scheduled(const Graph& graph, const Schedule& schedule);

}  // namespace trivet
