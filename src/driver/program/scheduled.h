#pragma once

#include <vector>

#include "backend/kernel_builder.h"
#include "schedule/schedule.h"

namespace trivet {

/// What the pipeline ends in: a graph, its schedule, and the kernels in the loop IR.
struct Scheduled : Schedule {
  Graph graph;
  std::vector<GroupKernel> kernels;  ///< Those of the regions too.
  std::string entry;                 ///< Empty for the main entry point.
};

}  // namespace trivet
