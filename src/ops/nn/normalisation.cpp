#include "ops/nn/normalisation.h"

#include "ops/math/math.h"
#include "ops/nn/layers.h"

namespace trivet::ops {
namespace {

/// For each channel, the mean of its group. Only the channels' own means are regrouped, so the
/// image can keep whichever layout it has.
Value group_mean(Value x, const Dim& groups) {
  const Value means = mean(x, axis_range(2, x.rank()));
  if (groups == x.dim(1)) return means;
  const Value grouped = reshape(means, {x.dim(0), groups, x.dim(1) / groups});
  return reshape(broadcast_to(mean(grouped, {2}), grouped.shape()), means.shape());
}

void check_channels(Value x) {
  require(x.rank() >= 2 && is_float(x.dtype()),
          "the input needs floats, a batch and channels, but is {}", x.type());
}

}  // namespace

Moments moments(Value x, const Axes& axes) {
  const Value centre = mean(x, axes);
  const Value centred = x - centre;
  return {centre, mean(centred * centred, axes)};
}

Value group_norm(Value x, Value scale, Value bias, const Dim& groups, double epsilon) {
  check_channels(x);
  if (groups != x.dim(1)) {
    require(proves_le(1, groups), "there cannot be {} groups", groups);
    x.graph().check_equal(x.dim(1) % groups, 0, "{} channels do not divide into {} groups",
                          {x.dim(1), groups});
  }
  const Value centred = x - group_mean(x, groups);
  const Value deviation = sqrt(group_mean(centred * centred, groups) + epsilon);
  const Value gain = per_channel(conform(scale, {x.dim(1)}, "the scale"), x);
  return add_bias(centred * reciprocal(deviation) * gain, bias);
}

Value instance_norm(Value x, Value scale, Value bias, double epsilon) {
  check_channels(x);
  return group_norm(x, scale, bias, x.dim(1), epsilon);
}

Value rms_norm(Value x, int64_t first_axis, double epsilon) {
  const Axes axes = axis_range(checked_axis(first_axis, x.rank()), x.rank());
  return x * reciprocal(sqrt(mean(x * x, axes) + epsilon));
}

Value unit_norm(Value x, int64_t axis, int64_t p) {
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  const Value norm = p == 1 ? sum(abs(x), {axis}) : sqrt(sum(x * x, {axis}));
  const Value zero = scalar_like(x, 0);
  return select(equal(norm, zero), zero, x / norm);
}

Value local_response_norm(Value x, int64_t size, double alpha, double beta, double bias) {
  check_channels(x);
  require(size >= 1, "size must be positive, not {}", size);
  // The channels are the pool's spatial axis, and the pixels are its channels.
  const Value squares = reshape(x * x, {x.dim(0), x.dim(1), product(part(x.shape(), 2))});
  const Value sums = pool(Op::Add, squares, {{size}, {1}, {1}, {(size - 1) / 2}, {size / 2}});
  const Value base = reshape(sums, x.shape()) * (alpha / static_cast<double>(size)) + bias;
  // Nearly every network has this exponent, and two roots cost far less than a power.
  return x / (beta == 0.75 ? sqrt(base) * sqrt(sqrt(base)) : pow(base, scalar_like(x, beta)));
}

}  // namespace trivet::ops
