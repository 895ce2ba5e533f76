// The compiler, from a graph to kernels in the loop IR. It has four phases:
//
//   1. canonicalize   gives each computation one form, whichever front end it came from
//   2. optimize       does less work, on any processor
//   3. lower          has the back end choose its methods, and pack the weights
//   4. schedule       fuses the nodes into groups, and assigns their buffers
//
// A verifier after each says what the next may rely on.
#pragma once

#include <chrono>

#include "backend/backend.h"
#include "driver/program/scheduled.h"
#include "passes/optimize/quantise_layers.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// The options that matter once there is a graph and a target.
struct Settings {
  static Settings of(const CompileOptions& options) {
    return {options.opt_level, options.precision, options.fast_math};
  }
  bool operator==(const Settings&) const = default;

  int level = 3;  ///< 0 to 3.
  Precision precision = Precision::Own;
  bool fast_math = false;
};

inline bool is_integer(Precision precision) {
  return precision == Precision::INT8 || precision == Precision::INT4;
}

/// Nothing, unless `precision` asks for integers, and they would be faster on this back end.
std::optional<Quantisation> quantisation_for(Precision precision, const Backend& backend);

/// Phases 1 and 2.
Graph optimize(Graph graph, const Backend& backend, const Settings& settings);

/// Those, and phase 3.
Graph run_graph_passes(Graph graph, const Backend& backend, const Settings& settings);

/// All four phases, and then the kernels, of the first entry point.
Scheduled run_pipeline(Graph graph, const Backend& backend, const Settings& settings);

/// The same for each entry point.
std::vector<Scheduled> run_pipelines(Graph graph, const Backend& backend, const Settings& settings);

/// Reports how long a stage of the compiler took, under TRIVET_DEBUG.
class StageTimer {
 public:
  explicit StageTimer(std::string_view name) : name_(name) {}
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
  ~StageTimer();

 private:
  std::string_view name_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace trivet
