// Losses for classification.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

struct Loss {
  Value each;     ///< For each label, already weighted.
  Value weights;  ///< For each label: what a mean divides by.
};

/// `log_probabilities` is [batch, classes, space...], and `labels` [batch, space...].
/// `class_weights` may be null. A label that equals `ignored` has no weight.
Loss negative_log_likelihood(Value log_probabilities, Value labels, Value class_weights,
                             std::optional<int64_t> ignored);

}  // namespace trivet::ops
