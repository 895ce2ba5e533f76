#include "models/layers/module.h"

#include "ops/nn/layers.h"

namespace trivet::models {

Module Module::child(const std::string& list, int64_t position) const {
  return child(fmt::format("{}.{}", list, position));
}

Value Module::table(const std::string& name, int64_t rows, int64_t width) const {
  layer(name, "Embedding");
  return weight(name + ".weight", {rows, width}, shifts);
}

Value Module::dense(const std::string& name, Value x, int64_t width, double gain) const {
  layer(name, "Dense");
  const int64_t in = width_of(x);
  const Value weights = weight(name + ".weight", {width, in}, weight_range(in, gain));
  return ops::dense(x, weights, weight(name + ".bias", {width}, shifts));
}

Value Module::dense(const std::string& name, Value x, int64_t width,
                    const Activation& activation) const {
  const Value y = dense(name, x, width);
  layer(name + ".activation", activation.op);
  return activation.apply(y);
}

Value Module::linear(const std::string& name, Value x, int64_t width, bool has_bias) const {
  if (has_bias) return dense(name, x, width);
  layer(name, "Dense");
  return ops::dense(x, weight(name + ".weight", {width, width_of(x)}, shifts), {});
}

Value Module::norm(const std::string& name, Value x, Norm epsilon) const {
  layer(name, epsilon ? "LayerNorm" : "Scale");
  const Value scale = weight(name + ".weight", {width_of(x)}, scales);
  const Value shift = weight(name + ".bias", {width_of(x)}, shifts);
  return epsilon ? ops::layer_norm(x, scale, shift, -1, *epsilon).result : x * scale + shift;
}

}  // namespace trivet::models
