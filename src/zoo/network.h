// What the built-in networks are written with: named layers that make up their own weights.
#pragma once

#include <string>
#include <vector>

#include "frontend/declarations.h"

namespace trivet::zoo {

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
  Network(const CompileOptions& options, std::vector<DeclaredInput> inputs)
      : declarations_(graph_, options, std::move(inputs)) {}

  Graph& graph() { return graph_; }
  Value input(const std::string& name) const { return declarations_.input(name); }

  /// The nodes that are added from now on belong to this layer.
  void layer(const std::string& name, const std::string& op);

  /// Float32 values, uniform in `range`. They depend on the name alone, and are made on demand.
  Value weight(const std::string& name, const std::vector<int64_t>& shape, Interval range);

  /// A dense layer whose weights are `prefix` + "weight" and "bias". The prefix is the layer's name
  /// and a separator.
  Value dense(const std::string& prefix, Value x, int64_t in, int64_t out, double gain);

  Graph finish(const std::vector<NamedValue>& outputs) &&;

 private:
  Graph graph_;
  Declarations declarations_;
};

Graph mlp(const CompileOptions& options);
Graph resnet50(const CompileOptions& options);
Graph bert_base(const CompileOptions& options);

}  // namespace trivet::zoo
