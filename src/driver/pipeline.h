// The compiler, from a graph to kernels in the loop IR.
#pragma once

#include <chrono>
#include <vector>

#include "backend/kernel_builder.h"
#include "schedule/place.h"
#include "target/target.h"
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

/// Runs the graph passes.
Graph optimise(Graph graph, const Target& target, const Settings& settings);

/// One graph, cut into groups that each have a kernel.
struct Schedule {
  std::vector<Group> groups;  ///< In the order that they run.
  Layout layout;
  std::vector<size_t> kernel_of;  ///< For each group. Groups of equal structure share one.
  std::map<size_t, std::vector<Schedule>> regions;  ///< By the id of their branch or loop.
};

struct Lowered : Schedule {
  Graph graph;
  std::vector<GroupKernel> kernels;  ///< Those of the regions too.
};

/// Optimises, fuses, places, and writes the kernels.
Lowered lower(Graph graph, const Target& target, const Settings& settings);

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
