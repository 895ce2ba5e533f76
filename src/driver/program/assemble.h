// From kernels to the program that launches them.
#pragma once

#include "driver/program/scheduled.h"
#include "format/program.h"

namespace trivet {

/// Where the weights of an artifact lie. The programs of its entry points share those they can.
struct WeightLayout {
  /// The buffer of a weight.
  Buffer add(const Constant& constant);

  std::vector<std::pair<int64_t, Constant>> weights;  ///< Each with its offset.
  int64_t bytes = 0;
  size_t shared = 0;  ///< So many of them belong to earlier programs.
};

Program assemble(const Scheduled& scheduled, WeightLayout& weights);

}  // namespace trivet
