#include "ops/nn/losses.h"

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {

Loss negative_log_likelihood(Value log_probabilities, Value labels, Value class_weights,
                             std::optional<int64_t> ignored) {
  const Value x = log_probabilities;
  require(x.rank() >= 2, "the input needs a batch and classes, but is {}", x.type());
  require(is_integer(labels.dtype()), "the labels must be integers, but are {}", labels.type());
  labels = cast(conform(labels, join({x.dim(0)}, part(x.shape(), 2)), "the labels"), DType::I64);
  const Value skipped = ignored ? equal(labels, dim_like(labels, *ignored)) : Value();
  const auto masked = [&](Value y) { return skipped ? select(skipped, scalar_like(y, 0), y) : y; };
  labels = masked(labels);
  const Value weights = class_weights
                            ? take(conform(class_weights, {x.dim(1)}, "the weights"), labels, 0)
                            : broadcast_to(scalar_like(x, 1), labels.shape());
  const Value picked = squeeze(gather_elements(x, unsqueeze(labels, {1}), 1), {1});
  return {masked(-picked * weights), masked(weights)};
}

}  // namespace trivet::ops
