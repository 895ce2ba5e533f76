// Timing one model at one set of sizes.
#pragma once

#include <cmath>
#include <string>

#include "trivet/model.hpp"

namespace trivet::cli {

/// Times are in seconds. A case that failed keeps its NaNs.
struct Figures {
  double median = NAN;
  double min = NAN;
  double std = NAN;
  double mebibytes = NAN;         ///< Peak resident memory.
  double device_mebibytes = NAN;  ///< The same on a GPU, if the model runs on one.
  double gflops = NAN;            ///< Per second.
};

struct Measurement {
  Figures figures;
  std::string error;  ///< Empty, unless the case failed.
};

/// Runs the case in a forked process. Its memory then excludes the compiler's code and the arenas
/// of earlier cases, and if the system kills it for want of memory, only this case fails. CUDA
/// does not survive a fork, so a model for a GPU is loaded afresh in this process instead.
Measurement measure(const Model& model, const SizeValues& dims, const BenchmarkOptions& options,
                    Executor executor);

}  // namespace trivet::cli
