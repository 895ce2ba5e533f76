#include "ops/nn/layers.h"

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// The spatial axes, between `before` and `after`.
Axes around_space(Axes before, Value x, const Axes& after) {
  for (const int64_t axis : spatial_axes(x)) before.push_back(axis);
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

/// Rounding up is rounding down with more padding at the end.
Window rounded(Window window, Rounding rounding) {
  if (rounding == Rounding::Down) return window;
  for (size_t i = 0; i < window.size.size(); ++i) {
    const Dim reach = (window.size[i] - 1) * window.dilations[i];
    window.after[i] = max(window.after[i], min(window.after[i] + window.strides[i] - 1, reach));
  }
  return window;
}

/// How many elements of `space` lie under the window, at each of its positions.
Value count_taps(Value like, const Dims& space, const Window& window) {
  const Dims none(space.size(), 0);
  if (window.before == none && window.after == none) return dim_like(like, product(window.size));
  return pool(Op::Add, broadcast_to(scalar_like(like, 1), join(join({1}, space), {1})), window);
}

/// The p-norm of the elements that `add` sums.
Value lp_norm(Value x, int64_t p, const std::function<Value(Value)>& add) {
  require(p >= 1 && is_float(x.dtype()), "{} has no norm of order {}", x.type(), p);
  if (p == 1) return add(abs(x));
  if (p == 2) return sqrt(add(x * x));
  const Value order = dim_like(x, p);
  return pow(add(pow(abs(x), order)), reciprocal(order));
}

}  // namespace

Axes spatial_axes(Value x) {
  require(x.rank() >= 3, "an image needs a batch, channels and a spatial axis, but is {}",
          x.type());
  return axis_range(2, x.rank());
}

Value channels_last(Value x) { return transpose(x, around_space({0}, x, {1})); }
Value channels_first(Value x) { return transpose(x, inverse_order(around_space({0}, x, {1}))); }
Value taps_first(Value weights) { return transpose(weights, around_space({}, weights, {1, 0})); }

Value per_channel(Value vector, Value x) {
  return reshape(vector, join(vector.shape(), Dims(x.rank() - 2, 1)));
}

Value add_bias(Value x, Value bias) {
  return bias ? x + per_channel(conform(bias, {x.dim(1)}, "the bias"), x) : x;
}

Value dense(Value x, Value weights, Value bias) {
  const Value y = matmul(x, transpose(weights, {1, 0}));
  return bias ? y + bias : y;
}

Value convolution(Value x, Value weights, Value bias, const Window& window, int64_t groups) {
  require(weights.rank() == x.rank(), "the input {} and the weights {} differ in rank", x.type(),
          weights.type());
  const Value y = conv(channels_last(x), taps_first(weights), window, groups);
  return add_bias(channels_first(y), bias);
}

Value max_pool(Value x, const Window& window, Rounding rounding) {
  return channels_first(pool(Op::Max, channels_last(x), rounded(window, rounding)));
}

Value average_pool(Value x, const Window& window, Rounding rounding, bool count_padding) {
  Window counted = rounded(window, rounding);
  const Value total = pool(Op::Add, channels_last(x), counted);
  Dims space = part(x.shape(), 2);
  for (size_t i = 0; count_padding && i < space.size(); ++i) {
    space[i] = space[i] + window.before[i] + window.after[i];
    counted.before[i] = 0;
    counted.after[i] = counted.after[i] - window.after[i];
  }
  return channels_first(total / count_taps(x, space, counted));
}

Value lp_pool(Value x, const Window& window, Rounding rounding, int64_t p) {
  const auto add = [&](Value powers) { return pool(Op::Add, powers, rounded(window, rounding)); };
  return channels_first(lp_norm(channels_last(x), p, add));
}

Value global_lp_pool(Value x, int64_t p) {
  return lp_norm(x, p, [](Value powers) { return sum(powers, spatial_axes(powers)); });
}

Value global_max_pool(Value x) { return reduce(Op::Max, x, spatial_axes(x)); }
Value global_average_pool(Value x) { return mean(x, spatial_axes(x)); }

Value batch_norm(Value x, const BatchNormWeights& weights, double epsilon) {
  require(x.rank() >= 2, "the input needs a batch and channels, but is {}", x.type());
  const auto vector = [&](Value weight, const std::string& what) {
    return cast(conform(weight, {x.dim(1)}, what), x.dtype());
  };
  // All the work on weights comes first, so that it folds to one scale and one shift.
  const Value gamma = weights.gamma ? vector(weights.gamma, "the scale") : scalar_like(x, 1);
  const Value scale = gamma / sqrt(vector(weights.variance, "the variance") + epsilon);
  const Value offset = vector(weights.mean, "the mean") * scale;
  const Value shift = vector(weights.beta, "the bias") - offset;
  const Value scaled = x * per_channel(scale, x);
  return scaled + per_channel(shift, x);
}

LayerNorm layer_norm(Value x, Value scale, Value bias, int64_t first_axis, double epsilon) {
  const Axes axes = axis_range(checked_axis(first_axis, x.rank()), x.rank());
  // Centring first keeps the variance accurate when the mean is large.
  const Value centre = mean(x, axes);
  const Value centred = x - centre;
  const Value inverse_deviation = reciprocal(sqrt(mean(centred * centred, axes) + epsilon));
  const Value normal = centred * inverse_deviation;
  const Value scaled = normal * broadcast_to(scale, x.shape());
  return {bias ? scaled + broadcast_to(bias, x.shape()) : scaled, centre, inverse_deviation};
}

}  // namespace trivet::ops
