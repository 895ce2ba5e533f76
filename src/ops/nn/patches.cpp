#include "ops/nn/patches.h"

#include <algorithm>

#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

constexpr int64_t least_phase_channels = 16;
constexpr int64_t max_phases = 9;

/// [a0, b0, a1, b1, ...].
template <class T>
std::vector<T> alternate(const std::vector<T>& a, const std::vector<T>& b) {
  std::vector<T> both;
  for (size_t i = 0; i < a.size(); ++i) both.insert(both.end(), {a[i], b[i]});
  return both;
}

Axes chain(std::initializer_list<Axes> parts) {
  Axes all;
  for (const Axes& axes : parts) all.insert(all.end(), axes.begin(), axes.end());
  return all;
}

/// Makes one axis of `axis` and the next.
Value merge_axes(Value x, int64_t axis) {
  const Dims before = join(part(x.shape(), 0, axis), {x.dim(axis) * x.dim(axis + 1)});
  return reshape(x, join(before, part(x.shape(), axis + 2)));
}

/// `x` moved along `axis` by `shift`, and cut or filled with zeros to `length`.
Value place(Value x, int64_t axis, const Dim& shift, const Dim& length) {
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  before[axis] = shift;
  after[axis] = length - shift - x.dim(axis);
  return pad(x, before, after, scalar_like(x, 0));
}

/// Replaces the axes of positions and taps for spatial axis `i`, which are `i + 1` and the next,
/// with one of `length`. Each element of it sums the taps that meet it.
Value overlap_add(Value x, const Window& window, int64_t i, const Dim& length) {
  const int64_t taps = window.size[i].value();
  // Adjacent taps that span no more than a stride never meet, and so can be placed together.
  const int64_t together = window.dilations[i] == 1 ? window.strides[i].value() : 1;
  checked_count(ceil_div(window.size[i], together).value(), "overlapping taps");
  Value total;
  for (int64_t tap = 0; tap < taps; tap += std::min(together, taps)) {
    const Value some = narrow(x, i + 2, tap, std::min(together, taps - tap));
    const Value spread = merge_axes(place(some, i + 2, 0, window.strides[i]), i + 1);
    const Value term = place(spread, i + 1, tap * window.dilations[i] - window.before[i], length);
    total = total ? total + term : term;
  }
  return total;
}

/// [batch, positions..., groups * patch... * channels] becomes [batch, positions and patch in
/// turn..., groups * channels].
Value unfold_patches(Value x, const Dim& groups, const Dims& patch, const Dim& channels) {
  const int64_t rank = std::ssize(patch);
  const Value apart =
      reshape(x, join(join(part(x.shape(), 0, -1), {groups}), join(patch, {channels})));
  const Axes space = alternate(axis_range(1, rank + 1), axis_range(rank + 2, 2 * rank + 2));
  return merge_axes(transpose(apart, chain({{0}, space, {rank + 1, -1}})), 2 * rank + 1);
}

/// The weights of a convolution that gives each position a `patch`. Taps that are a patch apart
/// become one window, in reverse.
Value patch_weights(Value weights, const Dims& patch, const Dims& size, int64_t groups) {
  const int64_t rank = std::ssize(patch);
  const Dim in = weights.dim(0) / groups;
  Value reversed = reshape(weights, join({groups, in, weights.dim(1)}, alternate(size, patch)));
  Axes taps;
  Axes within;
  for (int64_t axis = 3; axis < 3 + 2 * rank; axis += 2) {
    if (reversed.dim(axis) != 1) reversed = reverse(reversed, axis);
    taps.push_back(axis);
    within.push_back(axis + 1);
  }
  return reshape(transpose(reversed, chain({taps, {1, 0}, within, {2}})),
                 join(size, {in, groups * product(patch) * weights.dim(1)}));
}

/// Whether every phase of the stride along axis `i` meets equally many taps.
bool has_even_phases(const Window& window, size_t i) {
  const Dim& stride = window.strides[i];
  return stride == 1 || (window.dilations[i] == 1 && window.size[i] % stride == 0);
}

void check_size(const Window& window) {
  const auto positive = [](const Dim& d) { return d.is_constant() && d.value() >= 1; };
  require(std::ranges::all_of(window.size, positive),
          "the kernel's size must be constant and positive, but is {}", window.size);
}

/// A transposed convolution. Its input and its result are channels-last.
struct Transposed {
  Value x;
  Value weights;
  Window window;
  int64_t groups;
  Dims space;  ///< Of the result.

  /// The result, which lies in `y` from `starts` on.
  Value crop(Value y, const Dims& starts) const {
    return slice(y, starts, Dims(y.rank(), 1), join(join({y.dim(0)}, space), {y.dim(-1)}));
  }
};

/// One ordinary convolution gives each position a patch of the result. Along an axis with even
/// phases, that convolution does all the summing, and the patches lie side by side. Along any
/// other, a patch holds every tap, and the patches overlap.
Value by_patches(const Transposed& problem) {
  const auto& [x, weights, window, groups, space] = problem;
  const int64_t rank = std::ssize(space);
  Window inner{Dims(rank, 1), Dims(rank, 1), window.dilations, Dims(rank, 0), Dims(rank, 0)};
  Dims patch = window.size;
  Dims starts(x.rank(), 0);
  for (int64_t i = 0; i < rank; ++i) {
    if (!has_even_phases(window, i)) continue;
    patch[i] = window.strides[i];
    inner.size[i] = window.size[i] / patch[i];
    // Patches that would be cut off whole are not computed.
    const Dim reach = (inner.size[i] - 1) * window.dilations[i];
    inner.before[i] = max(reach - window.before[i] / patch[i], 0);
    inner.after[i] = max(reach - window.after[i] / patch[i], 0);
    starts[i + 1] = window.before[i] - (reach - inner.before[i]) * patch[i];
  }
  Value y = conv(x, patch_weights(weights, patch, inner.size, groups), inner, groups);
  y = unfold_patches(y, groups, patch, weights.dim(1));
  for (int64_t i = 0; i < rank; ++i) {
    y = has_even_phases(window, i) ? merge_axes(y, i + 1) : overlap_add(y, window, i, space[i]);
  }
  return problem.crop(y, starts);
}

/// The positions of the result that lie a stride apart meet the same taps, and so are an ordinary
/// convolution. This is one such phase, along one axis.
struct Phase {
  Phase(const Transposed& problem, size_t axis, int64_t number) {
    const Window& window = problem.window;
    const Dim& stride = window.strides[axis];
    const Dim first_tap = (number + window.before[axis]) % stride;
    taps = ceil_div(window.size[axis] - first_tap, stride);
    last_tap = first_tap + (taps - 1) * stride;
    const Dim reach = (taps - 1) * window.dilations[axis];
    before = reach - (number + window.before[axis]) / stride;
    after = ceil_div(problem.space[axis], stride) + reach - before - problem.x.dim(axis + 1);
  }

  Dim taps;
  Dim last_tap;
  Dim before;
  Dim after;
};

/// Phases compute no border that is then cut off, and add up no overlaps. But each is a kernel, and
/// has only the result's own channels to fill its vectors with.
bool prefers_phases(const Transposed& problem) {
  const auto& [x, weights, window, groups, space] = problem;
  const bool is_depthwise = weights.dim(0) == groups && weights.dim(1) == 1;
  if (!proves_le(least_phase_channels, is_depthwise ? groups : weights.dim(1))) return false;
  if (!proves_le(product(window.strides), max_phases) || !constants(window.before)) return false;
  bool patches_fit = true;
  for (size_t i = 0; i < space.size(); ++i) {
    const Dim& stride = window.strides[i];
    if (stride != 1 && window.dilations[i] != 1) return false;
    for (int64_t number = 0; number < stride.value(); ++number) {
      const Phase phase(problem, i, number);
      if (!proves_le(0, min(phase.taps - 1, min(phase.before, phase.after)))) return false;
    }
    patches_fit &= has_even_phases(window, i) && window.before[i] % stride == 0 &&
                   window.after[i] % stride == 0;
  }
  return !patches_fit;
}

/// The phases that begin with `chosen`, as [batch, positions and phases in turn..., channels].
/// `taps` are the weights of an ordinary convolution.
Value interleave_phases(const Transposed& problem, Value taps, std::vector<Phase> chosen) {
  const size_t axis = chosen.size();
  const Dims& strides = problem.window.strides;
  if (axis < strides.size()) {
    Values parts;
    for (int64_t number = 0; number < strides[axis].value(); ++number) {
      chosen.emplace_back(problem, axis, number);
      parts.push_back(interleave_phases(problem, taps, chosen));
      chosen.pop_back();
    }
    return concat(parts, 2 * static_cast<int64_t>(axis) + 2);
  }
  Window window{{}, Dims(axis, 1), problem.window.dilations};
  Dims starts(taps.rank(), 0);
  Dims steps(taps.rank(), 1);
  for (size_t i = 0; i < axis; ++i) {
    window.size.push_back(chosen[i].taps);
    window.before.push_back(chosen[i].before);
    window.after.push_back(chosen[i].after);
    starts[i] = chosen[i].last_tap;
    steps[i] = -strides[i];
  }
  const Value met = slice(taps, starts, steps, join(window.size, part(taps.shape(), -2)));
  const Value y = conv(problem.x, met, window, problem.groups);
  const Dims space = alternate(part(y.shape(), 1, -1), Dims(axis, 1));
  return reshape(y, join(join({y.dim(0)}, space), {y.dim(-1)}));
}

Value by_phases(const Transposed& problem) {
  const auto& [x, weights, window, groups, space] = problem;
  const Dim in = weights.dim(0) / groups;
  const Value grouped = reshape(weights, join({groups, in}, part(weights.shape(), 1)));
  const Value taps = transpose(grouped, chain({axis_range(3, grouped.rank()), {1, 0, 2}}));
  Value y = interleave_phases(problem, merge_axes(taps, taps.rank() - 2), {});
  for (int64_t i = 0; i < std::ssize(space); ++i) y = merge_axes(y, i + 1);
  return problem.crop(y, Dims(y.rank(), 0));
}

}  // namespace

Value transposed_convolution(Value x, Value weights, Value bias, const Window& window,
                             int64_t groups) {
  const int64_t rank = std::ssize(spatial_axes(x));
  require(weights.rank() == x.rank() && groups >= 1,
          "the weights {} in {} group(s) do not fit the input {}", weights.type(), groups,
          x.type());
  x.graph().check_equal(weights.dim(0) % groups, 0, "{} channels do not divide into {} groups",
                        {weights.dim(0), groups});
  check_size(window);
  Transposed problem{channels_last(x), weights, window, groups};
  for (int64_t i = 0; i < rank; ++i) {
    const Dim length = window.covered_length(i, x.dim(i + 2)) - window.before[i] - window.after[i];
    x.graph().check({length, "the padding leaves the result a size of {}", {length}});
    problem.space.push_back(length);
    // A lone position has no neighbour to overlap, so any stride gives the same.
    if (x.dim(i + 2) == 1 && window.dilations[i] == 1) problem.window.strides[i] = window.size[i];
  }
  const Value y = prefers_phases(problem) ? by_phases(problem) : by_patches(problem);
  return add_bias(channels_first(y), bias);
}

Value add_patches(Value patches, const Dims& space, const Window& window) {
  require(patches.rank() == 3 && !space.empty(), "{} cannot be laid out in a space of {}",
          patches.type(), space);
  check_size(window);
  const Dims positions = window.result_shape(space);
  const Dim taps = product(window.size);
  const Dim channels = patches.dim(1) / taps;
  patches = conform(patches, {patches.dim(0), channels * taps, product(positions)}, "the input");
  Value y = reshape(patches, join({patches.dim(0), channels * taps}, positions));
  y = unfold_patches(channels_last(y), channels, window.size, 1);
  for (int64_t i = 0; i < std::ssize(space); ++i) y = overlap_add(y, window, i, space[i]);
  return channels_first(y);
}

Value depth_to_space(Value x, int64_t block, BlockOrder order) {
  require(block >= 1, "the block's size is {}", block);
  const Dims patch(spatial_axes(x).size(), block);
  const Dim channels = x.dim(1) / product(patch);
  x.graph().check_equal(channels * product(patch), x.dim(1),
                        "a depth of {} does not divide into blocks of {}",
                        {x.dim(1), product(patch)});
  Value y = order == BlockOrder::ChannelsLast
                ? unfold_patches(channels_last(x), 1, patch, channels)
                : unfold_patches(channels_last(x), channels, patch, 1);
  for (int64_t i = 0; i < std::ssize(patch); ++i) y = merge_axes(y, i + 1);
  return channels_first(y);
}

Value space_to_depth(Value x, int64_t block, BlockOrder order) {
  require(block >= 1, "the block's size is {}", block);
  Dims space;
  Axes positions;
  Axes within;
  for (const int64_t axis : spatial_axes(x)) {
    x.graph().check_equal(x.dim(axis) % block, 0, "a size of {} does not divide into blocks of {}",
                          {x.dim(axis), block});
    space.push_back(x.dim(axis) / block);
    positions.push_back(2 * axis - 2);
    within.push_back(2 * axis - 1);
  }
  const Dims patch(space.size(), block);
  const Value apart = reshape(x, join(part(x.shape(), 0, 2), alternate(space, patch)));
  const Axes depth =
      order == BlockOrder::ChannelsLast ? chain({within, {1}}) : chain({{1}, within});
  return reshape(transpose(apart, chain({{0}, depth, positions})),
                 join({x.dim(0), x.dim(1) * product(patch)}, space));
}

}  // namespace trivet::ops
