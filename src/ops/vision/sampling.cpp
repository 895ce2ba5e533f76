#include "ops/vision/sampling.h"

#include <functional>
#include <utility>

#include "ops/control/control.h"
#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// Each combination of taps is a gather of its own. This is a cubic filter along five axes.
constexpr size_t max_corners = 1024;

/// One of the pixels along an axis that a sample is made from.
struct Tap {
  Value index;
  Value weight;
};
using Taps = std::vector<Tap>;

/// Reads an image, given an index for each spatial axis.
using Pixels = std::function<Value(const Values&)>;

Value down(Value x) { return apply(Op::Floor, {x}); }
Value up(Value x) { return apply(Op::Ceil, {x}); }
Value clamp(Value x, const Dim& low, const Dim& high) {
  return minimum(maximum(x, dim_like(x, low)), dim_like(x, high));
}
Value only_if(Value test, Value x) { return select(test, x, scalar_like(x, 0)); }

/// 0 to length - 1, with `like`'s element type, and followed by `trailing` axes of 1.
Value count_up(Value like, const Dim& length, int64_t trailing) {
  return reshape(cast(iota(like.graph(), length), like.dtype()), join({length}, Dims(trailing, 1)));
}

/// `gather`, with indices that broadcast to `shape`.
Value pick(Value table, Values indices, const Axes& axes, const Dims& shape) {
  for (Value& index : indices) index = broadcast_to(index, shape);
  return gather(table, indices, axes);
}

/// The taps around `position` along an axis of `size`. They weigh nothing outside it.
Taps linear_taps(Value position, const Dim& size) {
  const Value first = down(position);
  const Value fraction = position - first;
  return {{clamped_index(first, size),
           only_if(is_within(first, size), scalar_like(first, 1) - fraction)},
          {clamped_index(first + 1, size), only_if(is_within(first + 1, size), fraction)}};
}

/// Combines by `op` the weighted pixels at every combination of a tap from each axis.
Value combine(Op op, const std::vector<Taps>& axes, const Pixels& pixels) {
  std::vector<std::pair<Values, Value>> corners{{}};
  for (const Taps& taps : axes) {
    require(corners.size() * taps.size() <= max_corners,
            "there are too many axes to interpolate along: {}", axes.size());
    for (const auto& [indices, weight] : std::exchange(corners, {})) {
      for (const Tap& tap : taps) {
        corners.emplace_back(indices, weight ? weight * tap.weight : tap.weight);
        corners.back().first.push_back(tap.index);
      }
    }
  }
  Value total;
  for (const auto& [indices, weight] : corners) {
    const Value pixel = pixels(indices);
    const Value term = weighted(pixel, cast(weight, pixel.dtype()));
    total = total ? apply(op, {total, term}) : term;
  }
  return total;
}

// Grids.

/// One spatial axis of the image that a grid samples.
struct GridAxis {
  Dim size;
  Beyond beyond;
  GridEnds ends;

  /// In pixels.
  Value position(Value coordinate) const {
    const Value at = ends == GridEnds::Centres
                         ? (coordinate + 1) / 2 * dim_like(coordinate, size - 1)
                         : ((coordinate + 1) * dim_like(coordinate, size) - 1) / 2;
    // No filter reaches the image from further out, and this keeps infinities out of the weights.
    return beyond == Beyond::Reflection ? at : clamp(at, -3, size + 2);
  }

  Value index(Value pixel) const {
    if (beyond != Beyond::Reflection) return clamped_index(pixel, size);
    const Value whole = cast(pixel, DType::I64);
    const Dim period = ends == GridEnds::Centres ? 2 * size - 2 : 2 * size;
    const Value phase = floor_mod(whole, dim_like(whole, max(period, 1)));
    return minimum(phase, dim_like(whole, ends == GridEnds::Centres ? period : period - 1) - phase);
  }

  /// `x`, or 0 where `pixel` is one of the zeros.
  Value masked(Value x, Value pixel) const {
    return beyond == Beyond::Zeros ? only_if(is_within(pixel, size), x) : x;
  }

  Taps taps(Value at, const Filter& filter) const {
    Taps all;
    const Value first = down(at);
    for (int64_t step = 1 - filter.radius(); step <= filter.radius(); ++step) {
      const Value offset = dim_like(at, step);
      const Value pixel = first + offset;
      all.push_back({index(pixel), masked(filter.weight(at - first - offset), pixel)});
    }
    return all;
  }
};

// Deformed windows.

/// Exchanges the two axes before the last.
Value swap_groups(Value x) {
  Axes order = axis_range(0, x.rank());
  std::swap(order[x.rank() - 3], order[x.rank() - 2]);
  return transpose(x, order);
}

/// Applies a convolution's weights to [batch, space..., taps, channels...], which is what its
/// window would see.
Value convolve_samples(Value samples, Value weights, int64_t groups) {
  const int64_t rank = weights.rank() - 2;
  const Dims pixels = part(samples.shape(), 0, rank + 1);
  const Dim& taps = samples.dim(rank + 1);
  const Dim depth = taps * weights.dim(1);
  const Value apart = reshape(samples, join(pixels, {taps, groups, weights.dim(1)}));
  const Value rows = reshape(swap_groups(apart), join(pixels, {groups * depth}));
  const Dims ones(rank, 1);
  const Dims none(rank, 0);
  const Value matrix = reshape(taps_first(weights), join(ones, {depth, weights.dim(0)}));
  return channels_first(conv(rows, matrix, {ones, ones, ones, none, none}, groups));
}

// Boxes. Their samples have the axes [box, bin y, bin x, sample y, sample x, channel].

/// The coordinate of each box's first or last corner, along spatial axis `i`.
Value corner(const Boxes& boxes, int64_t i, bool last) {
  return unsqueeze(narrow(boxes.corners, 1, (last ? 3 : 1) - i, 1), {2, 3, 4, 5});
}

Value bin_numbers(Value like, int64_t i, const Dim& count) { return count_up(like, count, 4 - i); }
Value sample_numbers(Value like, int64_t i, const Dim& count) {
  return count_up(like, count, 2 - i);
}

/// Enough samples along an axis for the bin that needs most, and at least one.
Dim most_samples(Value counts) {
  const Value most = reduce(Op::Max, counts, axis_range(0, counts.rank()));
  return max(read_size(cast(most, DType::I64), Sign::Any), 1);
}

Pixels box_pixels(Value x, const Boxes& boxes, const Dims& bins, const Dims& samples) {
  const Dim& count = boxes.corners.dim(0);
  const Value images = conform(boxes.images, {count}, "the list of images");
  const Value image = unsqueeze(images, {1, 2, 3, 4, 5});
  const Dims shape = join(join({count}, bins), join(samples, {x.dim(1)}));
  return [=, table = channels_last(x)](const Values& at) {
    return pick(table, {image, at[0], at[1]}, {-1, -1, -1, 5}, shape);
  };
}

void check_bins(Value x, const Dims& bins) {
  require(x.rank() == 4 && is_float(x.dtype()), "{} are not two-dimensional images of floats",
          x.type());
  require(bins.size() == 2 && proves_le(1, min(bins[0], bins[1])), "there cannot be {} bins", bins);
}

Value pool_samples(Op op, Value samples) {
  return channels_first(squeeze(reduce(op, samples, {3, 4}), {3, 4}));
}

}  // namespace

Value grid_sample(Value x, Value grid, Interpolation kind, Beyond beyond, GridEnds ends) {
  const int64_t rank = std::ssize(spatial_axes(x));
  require(grid.rank() == x.rank() && is_float(grid.dtype()),
          "the grid {} does not fit the input {}", grid.type(), x.type());
  const Dims space = part(grid.shape(), 1, -1);
  grid = conform(grid, join(join({x.dim(0)}, space), {rank}), "the grid");
  const Value table = kind == Interpolation::Nearest ? x : to_real(x);
  Axes axes{0, 1};
  axes.resize(x.rank(), -1);
  const Pixels pixels = [&](const Values& at) {
    return pick(table, at, axes, join(part(x.shape(), 0, 2), space));
  };
  std::vector<GridAxis> lines;
  Values positions;
  for (int64_t i = 0; i < rank; ++i) {
    lines.push_back({x.dim(i + 2), beyond, ends});
    positions.push_back(lines[i].position(narrow(channels_first(grid), 1, rank - 1 - i, 1)));
  }
  if (kind != Interpolation::Nearest) {
    std::vector<Taps> taps(rank);
    for (int64_t i = 0; i < rank; ++i) taps[i] = lines[i].taps(positions[i], {kind});
    return cast(combine(Op::Add, taps, pixels), x.dtype());
  }
  Values indices;
  for (int64_t i = 0; i < rank; ++i) {
    positions[i] = apply(Op::Round, {positions[i]});
    indices.push_back(lines[i].index(positions[i]));
  }
  Value y = pixels(indices);
  for (int64_t i = 0; i < rank; ++i) y = lines[i].masked(y, positions[i]);
  return y;
}

Value affine_grid(Value theta, const Dims& space, GridEnds ends) {
  const int64_t rank = std::ssize(space);
  require(theta.rank() == 3 && is_float(theta.dtype()), "{} does not hold affine maps",
          theta.type());
  theta = conform(theta, {theta.dim(0), rank, rank + 1}, "the list of affine maps");
  const auto column = [&](int64_t j) {
    return reshape(narrow(theta, 2, j, 1), join(join({theta.dim(0)}, Dims(rank, 1)), {rank}));
  };
  Value grid = column(rank);
  for (int64_t i = 0; i < rank; ++i) {
    const Dim span = ends == GridEnds::Centres ? max(space[i] - 1, 1) : space[i];
    const Value steps = count_up(theta, space[i], rank - i) * 2 - dim_like(theta, space[i] - 1);
    grid = grid + steps / dim_like(theta, span) * column(rank - 1 - i);
  }
  return grid;
}

Value deformable_convolution(Value x, Value weights, Value offsets, Value mask,
                             const Window& window, int64_t groups, int64_t offset_groups) {
  const int64_t rank = std::ssize(spatial_axes(x));
  require(groups >= 1 && offset_groups >= 1, "there cannot be {} groups and {} groups of offsets",
          groups, offset_groups);
  x.graph().check_equal(groups * weights.dim(1) % offset_groups, 0,
                        "{} channels do not divide into {} groups of offsets",
                        {groups * weights.dim(1), offset_groups});
  const Dim taps = product(window.size);
  const Dim shared = groups * weights.dim(1) / offset_groups;
  x = conform(x, join({x.dim(0), offset_groups * shared}, part(x.shape(), 2)), "the input");
  const Dims space = window.result_shape(part(x.shape(), 2));
  const Dims pixels = join({x.dim(0)}, space);
  // As [batch, space..., taps, offset_groups, count].
  const auto per_tap = [&](Value given, int64_t count, const std::string& what) {
    const Value checked =
        conform(given, join({x.dim(0), offset_groups * taps * count}, space), what);
    return swap_groups(reshape(channels_last(checked), join(pixels, {offset_groups, taps, count})));
  };
  const Value moves = per_tap(offsets, rank, "the tensor of offsets");
  std::vector<Taps> around;
  for (int64_t i = 0; i < rank; ++i) {
    const Value tap = broadcast_to(count_up(x, window.size[i], rank - 1 - i), window.size);
    const Value home = count_up(x, space[i], rank + 2 - i) * dim_like(x, window.strides[i]) +
                       reshape(tap, {taps, 1, 1}) * dim_like(x, window.dilations[i]) -
                       dim_like(x, window.before[i]);
    around.push_back(linear_taps(home + narrow(moves, -1, i, 1), x.dim(i + 2)));
  }
  const Value table = reshape(channels_last(x),
                              join(join({x.dim(0)}, part(x.shape(), 2)), {offset_groups, shared}));
  Axes axes{0};
  axes.resize(rank + 1, -1);
  axes.insert(axes.end(), {rank + 2, rank + 3});
  Value samples = combine(Op::Add, around, [&](const Values& at) {
    return pick(table, at, axes, join(pixels, {taps, offset_groups, shared}));
  });
  if (mask) samples = samples * per_tap(mask, 1, "the mask");
  return convolve_samples(samples, weights, groups);
}

Value roi_align(Value x, const Boxes& boxes, const Dims& bins, int64_t samples, Op op) {
  check_bins(x, bins);
  std::vector<Taps> taps;
  Dims most;
  for (int64_t i = 0; i < 2; ++i) {
    const Dim& size = x.dim(i + 2);
    const Value start = corner(boxes, i, false);
    const Value bin = (corner(boxes, i, true) - start) / dim_like(x, bins[i]);
    const Value count = samples > 0 ? dim_like(x, samples) : up(bin);
    most.push_back(samples > 0 ? Dim(samples) : most_samples(count));
    const Value sample = sample_numbers(x, i, most[i]);
    // A box that needs fewer samples repeats its last, which only a sum has to leave out.
    const Value at =
        start + bin_numbers(x, i, bins[i]) * bin + (minimum(sample, count - 1) + 0.5) * bin / count;
    const Value share = op == Op::Add ? only_if(less(sample, count), reciprocal(count))
                                      : cast(less(scalar_like(x, 0), count), x.dtype());
    // Up to a pixel outside the image, its border repeats.
    const Value weight = only_if(is_within(at + 1, size + 2), share);
    taps.push_back(linear_taps(clamp(at, 0, size - 1), size));
    for (Tap& tap : taps.back()) tap.weight = tap.weight * weight;
  }
  return pool_samples(op, combine(op, taps, box_pixels(x, boxes, bins, most)));
}

Value max_roi_pool(Value x, const Boxes& boxes, const Dims& bins) {
  check_bins(x, bins);
  const auto whole = [](Value at) { return sign(at) * down(abs(at) + 0.5); };
  Values indices;
  Values filled;
  Dims most;
  for (int64_t i = 0; i < 2; ++i) {
    const Dim& size = x.dim(i + 2);
    const Value start = whole(corner(boxes, i, false));
    const Value length = maximum(whole(corner(boxes, i, true)) - start + 1, scalar_like(x, 1));
    const Value bin = length / dim_like(x, bins[i]);
    const Value number = bin_numbers(x, i, bins[i]);
    const Value first = clamp(down(number * bin) + start, 0, size);
    const Value end = clamp(up((number + 1) * bin) + start, 0, size);
    most.push_back(most_samples(end - first));
    indices.push_back(clamped_index(minimum(first + sample_numbers(x, i, most[i]), end - 1), size));
    filled.push_back(less(first, end));
  }
  const Value samples = box_pixels(x, boxes, bins, most)(indices);
  return pool_samples(Op::Max, only_if(ops::apply(Op::And, filled), samples));
}

}  // namespace trivet::ops
