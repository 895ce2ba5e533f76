// Random numbers. Each is a hash of the run's key and of the element's position, so they do not
// depend on the number of threads.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// The input that the runtime gives a RandomKey. It is added if the main graph does not have it.
Value random_key(Graph& graph);

/// Which numbers one operator draws.
struct Seed {
  Value key;  ///< `random_key`, as the operator's own graph sees it.
  uint64_t number = 0;
  /// Whether the model's author chose `number`. The sequence of runs is then always the same.
  bool is_fixed = false;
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
