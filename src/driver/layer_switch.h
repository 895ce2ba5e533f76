// A model that has its layers both exact and quantised, and can take any run of them quantised.
#pragma once

#include "passes/optimize/quantise_layers.h"
#include "trivet/trivet.hpp"

namespace trivet {

class LayerSwitch {
 public:
  using Tensors = std::vector<Tensor>;
  using Quantise = std::function<Graph(const Quantisation&)>;
  using RunModel = std::function<Tensors(const Model&, const Tensors&)>;

  struct Layer {
    size_t id;  ///< In the graph that was quantised.
    Source source;
  };

  /// `quantise` applies the passes to an optimised graph. The samples are inputs for `run`.
  LayerSwitch(const Quantise& quantise, Quantisation how, CompileOptions options,
              std::vector<Tensors> samples, RunModel run);

  const std::vector<Layer>& layers() const { return layers_; }

  /// The outputs' squared relative error in the mean sample, with the layers from `first` up to
  /// `end` quantised. Each output counts alike, whatever its size and its scale.
  double loss(int64_t first, int64_t end) const;

 private:
  Tensors outputs(Tensors inputs, int64_t first, int64_t end) const;

  std::vector<Tensors> samples_;
  RunModel run_;
  std::vector<Layer> layers_;
  std::optional<Model> model_;  ///< Only if there are layers.
  std::vector<Tensors> exact_;
};

}  // namespace trivet
