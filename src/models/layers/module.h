// A named part of a network, whose layers name their weights as PyTorch's modules do.
#pragma once

#include <optional>
#include <string>

#include "models/layers/network.h"

namespace trivet::models {

struct Activation {
  const char* op;
  Value (*apply)(Value);
};

/// A layer norm's epsilon. Without one, the layer only scales and shifts, as MobileBERT's do.
using Norm = std::optional<double>;

class Module {
 public:
  /// `prefix` is empty, or ends in a dot.
  explicit Module(Network& net, std::string prefix = "") : net_(&net), prefix_(std::move(prefix)) {}

  Module child(const std::string& name) const { return Module(*net_, path(name) + '.'); }
  Module child(const std::string& list, int64_t position) const;
  std::string path(const std::string& name) const { return prefix_ + name; }
  Network& net() const { return *net_; }

  bool has(const std::string& name) const { return net_->has(path(name)); }
  void layer(const std::string& name, const std::string& op) const { net_->layer(path(name), op); }
  Value weight(const std::string& name, const std::vector<int64_t>& shape, Interval range) const {
    return net_->weight(path(name), shape, range);
  }

  // Each of these begins a layer.

  Value table(const std::string& name, int64_t rows, int64_t width) const;
  /// `gain` is for made-up weights: see `weight_range`.
  Value dense(const std::string& name, Value x, int64_t width, double gain = 1) const;
  Value linear(const std::string& name, Value x, int64_t width, bool has_bias) const;
  /// A dense layer, and then its activation.
  Value dense(const std::string& name, Value x, int64_t width, const Activation& activation) const;
  Value norm(const std::string& name, Value x, Norm epsilon) const;

 private:
  Network* net_;
  std::string prefix_;
};

inline int64_t width_of(Value x) { return x.dim(-1).value(); }

}  // namespace trivet::models
