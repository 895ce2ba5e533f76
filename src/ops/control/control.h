// What is decided while the model runs: branches, loops, and dims that depend on data. A model
// with any of these runs on the VM.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// What a dim that is read from data may be. One that is too small is an error when the model
/// runs. All are clamped to `max_dim` in magnitude, which no real dim reaches.
enum class Sign : uint8_t { NotNegative, Any };

/// The elements of an integer or bool tensor of a static shape, in row-major order. Those that are
/// not known while compiling become new symbols.
Dims read_dims(Value x, Sign sign = Sign::NotNegative);

/// The same for a tensor of one element.
Dim read_size(Value x, Sign sign = Sign::NotNegative);

/// The same, but 0 in place of a negative number.
Dim read_count(Value x);

/// The graph of a branch or of a loop's body, while it is being built. Dims from outside can be
/// used in it as they are, but a value from outside must be captured.
class Region {
 public:
  explicit Region(Graph& graph) : graph_(graph) {}

  Graph& graph() const { return graph_; }

  /// The region's own name for a value of the graph directly around it. Null gives null.
  Value capture(Value outer);

  /// The outer values that the region takes, in the order of its last inputs.
  const Values& captured() const { return captured_; }

 private:
  Graph& graph_;
  Values captured_;
  std::map<size_t, Value> inner_;  ///< By the outer node's id.
};

using BranchBody = std::function<Values(Region&)>;

/// The results of one body or the other, which agree in number, element types and ranks. Where
/// `condition` is known while compiling, only that body is built, and in the condition's own graph.
Values branch(Value condition, const BranchBody& then, const BranchBody& otherwise);

/// What one iteration hands on.
struct Iteration {
  Values state;  ///< For the next one. Dims may change, but not ranks.
  Values rows;   ///< To be stacked along a new first axis.
  Value again;   ///< One bool. Null means true.
};

/// Gets the iteration's number and the state. It may be called several times, each in a new region,
/// until the state's shapes are general enough.
using LoopBody = std::function<Iteration(Region&, const Dim&, const Values&)>;

/// Runs `body` up to `count` times (`max_dim` for no limit), and while its `again` is true. Gives
/// the last state, and then the stacked rows.
Values loop(Graph& graph, const Dim& count, const Values& state, const LoopBody& body);

/// What a loop along `axis` sees of `x` at `position`, without that axis. The axis may be empty,
/// since the loop then never runs.
Value row_of(Value x, int64_t axis, const Dim& position);

}  // namespace trivet::ops
