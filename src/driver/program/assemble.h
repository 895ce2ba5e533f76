// From kernels to the program that launches them.
#pragma once

#include "driver/program/scheduled.h"
#include "format/program.h"

namespace trivet {

struct Assembly {
  Program program;
  std::vector<std::pair<int64_t, Constant>> weights;  ///< Each with its offset.
  int64_t weight_bytes = 0;
};

Assembly assemble(const Scheduled& scheduled);

}  // namespace trivet
