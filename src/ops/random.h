// Random numbers. A model has no state, so each is a hash of a seed and of the element's position:
// every run draws the same ones, whatever the number of threads.
#pragma once

#include "ops/ops.h"

namespace trivet::ops {

struct Seed {
  uint64_t number = 0;
  Dims place;  ///< Such as a loop's iteration, so that each has numbers of its own.
};

/// In [0, 1), as float32 or float64.
Value random_uniform(Graph& graph, const TensorType& type, const Seed& seed);

/// With mean 0 and deviation 1, as float32 or float64.
Value random_normal(Graph& graph, const TensorType& type, const Seed& seed);

/// Bools, each true with its own probability.
Value bernoulli(Value probabilities, const Seed& seed);

/// `count` int64 classes for each row of a matrix of unnormalised log-probabilities.
Value multinomial(Value logits, const Dim& count, const Seed& seed);

}  // namespace trivet::ops
