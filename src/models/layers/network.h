// What the built-in networks are written with: named layers, whose weights are made up or come from
// a file.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "frontend/declarations.h"
#include "frontend/huggingface/weights.h"

namespace trivet::models {

struct Interval {
  double low;
  double high;
};

// Far enough from 0 and 1 that a bias or a norm which is folded wrongly changes the result.
inline constexpr Interval shifts{-0.1, 0.1};
inline constexpr Interval scales{0.8, 1.2};

/// The range of weights under which a sum over `fan_in` inputs multiplies their mean square by
/// `gain`. A gain of 2 makes up for a ReLU.
Interval weight_range(int64_t fan_in, double gain);

class Network {
 public:
  /// Its elements, which the options may replace, or else a value that is made from them.
  using Weight = std::variant<Constant, Value>;
  using WeightReader =
      std::function<Weight(Graph&, const std::string& name, const std::vector<int64_t>& shape)>;

  Network(const CompileOptions& options, std::vector<DeclaredInput> inputs,
          std::optional<huggingface::CheckpointWeights> checkpoint = {})
      : declarations_(graph_, options, std::move(inputs)), checkpoint_(std::move(checkpoint)) {}
  /// For a file that has its weights otherwise than a checkpoint does.
  Network(const CompileOptions& options, std::vector<DeclaredInput> inputs, WeightReader reader)
      : declarations_(graph_, options, std::move(inputs)), reader_(std::move(reader)) {}

  Graph& graph() { return graph_; }
  Value input(const std::string& name) const { return declarations_.input(name); }

  /// The nodes that are added from now on belong to this layer.
  void layer(const std::string& name, const std::string& op);

  /// The file's tensor, as float32. Without a file, values that are uniform in `range`; they depend
  /// on the name alone, and are made on demand. One name always gives one weight.
  Value weight(const std::string& name, const std::vector<int64_t>& shape, Interval range);
  /// False for a weight that the checkpoint lacks.
  bool has(const std::string& name) const { return !checkpoint_ || checkpoint_->has(name); }
  /// Adds a file's tensors to the checkpoint, with `scope` before their names.
  void load(const StoredTensors& tensors, const std::string& scope) {
    if (checkpoint_) checkpoint_->add(tensors, scope);
  }
  /// Makes `name` another name for the weight `source`, unless the checkpoint tells them apart.
  /// Call this before either is asked for.
  void tie(const std::string& name, const std::string& source);

  Graph finish(const std::vector<NamedValue>& outputs) &&;

 private:
  Weight read(const std::string& name, const std::vector<int64_t>& shape, Interval range);

  Graph graph_;
  Declarations declarations_;
  std::optional<huggingface::CheckpointWeights> checkpoint_;
  WeightReader reader_;
  std::map<std::string, std::string> ties_;
  std::map<std::string, Value> weights_;
};

}  // namespace trivet::models
