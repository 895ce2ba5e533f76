// Composites that rescale a tensor by its own statistics. Images are channels-first.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// Each has size 1 along the axes that it sums up.
struct Moments {
  Value mean;
  Value variance;
};

Moments moments(Value x, const Axes& axes);

/// Over each image's groups of adjacent channels. `scale` and `bias` have an element per channel.
Value group_norm(Value x, Value scale, Value bias, const Dim& groups, double epsilon);
/// With a group for each channel.
Value instance_norm(Value x, Value scale, Value bias, double epsilon);

/// `x` over its root mean square along `first_axis` and all after it.
Value rms_norm(Value x, int64_t first_axis, double epsilon);

/// `x` over its 1-norm or 2-norm along `axis`. Where that is 0, so is the result.
Value unit_norm(Value x, int64_t axis, int64_t p);

/// `x / (bias + alpha * m) ^ beta`, where m is the mean square of the `size` channels around it.
Value local_response_norm(Value x, int64_t size, double alpha, double beta, double bias);

}  // namespace trivet::ops
