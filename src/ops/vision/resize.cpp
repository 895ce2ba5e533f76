// Positions and weights are worked out along each axis alone, in float64, and fold away where the
// sizes are static. The image itself is only gathered and summed.
#include "ops/vision/resize.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/reference/known.h"
#include "ops/control/control.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// A float32 scale that is a whole number of these parts is taken to be exact.
constexpr int64_t scale_parts = 1024;

/// Up to this many taps are separate gathers, which keep the image's layout.
constexpr int64_t max_unrolled_taps = 4;

/// What is done to one axis. Its scale is `to / from`: apart, they keep ties exact.
struct Stretch {
  int64_t axis;
  Dim size;
  Value to;
  Value from;
  int64_t factor;  ///< The scale, if it is known to be a whole number. Else 0.
};

Value real(Graph& graph, const Dim& size) {
  return dim_like(scalar(graph, make_scalar(DType::F64, 0)), size);
}

Value element(Value vector, int64_t position) {
  return reshape(narrow(vector, 0, position, 1), {});
}

std::optional<double> known_real(Value x) {
  const std::optional<Tensor> value = known_value(x);
  return value ? std::optional(read_element(*value, 0).real) : std::nullopt;
}

/// A distance in the result, as one in the input.
Value unscale(Value distance, const Stretch& stretch) {
  const Value quotient = distance * stretch.from / stretch.to;
  // A scale such as 1/3 has been rounded to float32. Rounding again puts its ties back.
  const Value parts = stretch.to * scale_parts;
  return select(equal(parts, apply(Op::Floor, {parts})), quotient,
                cast(cast(quotient, DType::F32), DType::F64));
}

class AxisResizer {
 public:
  /// `start` and `end` are those of the region, if there is one.
  AxisResizer(Value x, const Stretch& stretch, const Resampling& how, Value start, Value end)
      : x_(x),
        stretch_(stretch),
        how_(how),
        length_(x.dim(stretch.axis)),
        start_(start),
        end_(end) {}

  Value resize() const {
    const bool whole = !start_ || (known_real(start_) == 0 && known_real(end_) == 1);
    if (stretch_.factor == 1 && whole) return x_;
    if (stretch_.factor > 1 && only_repeats()) return repeated();
    x_.graph().check({length_ - min(stretch_.size, 1),
                      "an empty axis cannot be resized to {}",
                      {stretch_.size}});
    const Value at = positions();
    if (how_.filter.kind != Interpolation::Nearest) return interpolate(at);
    return take(x_, clamped_index(nearest(at), length_), stretch_.axis);
  }

  /// For each element of the result, where it lies in the input.
  Value positions() const {
    Graph& graph = x_.graph();
    const Value i = cast(iota(graph, stretch_.size), DType::F64);
    const Value last = real(graph, length_ - 1);
    const Value steps = real(graph, max(stretch_.size - 1, 1));
    const Value several = less(real(graph, 1), real(graph, stretch_.size));
    switch (how_.alignment) {
      case Alignment::Edges: return unscale(i + 0.5, stretch_) - 0.5;
      case Alignment::EdgesUnlessOne: return select(several, unscale(i + 0.5, stretch_) - 0.5, i);
      case Alignment::EdgesUnshifted:
        return select(equal(stretch_.to, stretch_.from), i, unscale(i + 0.5, stretch_));
      case Alignment::Centres:
        return unscale(i - real(graph, stretch_.size - 1) / 2, stretch_) + last / 2;
      case Alignment::First: return unscale(i, stretch_);
      case Alignment::Ends: return i * last / steps;
      case Alignment::Region: break;
    }
    return start_ * last + select(several, i, i + 0.5) * (end_ - start_) * last / steps;
  }

  /// A vector, shaped to broadcast along the axis.
  Value along_axis(Value vector) const {
    return reshape(vector, join(vector.shape(), Dims(x_.rank() - 1 - stretch_.axis, 1)));
  }

 private:
  /// Whether a whole factor gives each element equally often.
  bool only_repeats() const {
    if (how_.filter.kind != Interpolation::Nearest) return false;
    const Alignment alignment = how_.alignment;
    if (how_.nearest == Nearest::Down || how_.nearest == Nearest::UpIfShrinking)
      return alignment == Alignment::First || alignment == Alignment::EdgesUnshifted;
    return how_.nearest != Nearest::Up &&
           (alignment == Alignment::Edges || alignment == Alignment::EdgesUnlessOne);
  }

  /// A view, so that what follows reads the small image.
  Value repeated() const {
    const Value apart = unsqueeze(x_, {stretch_.axis + 1});
    Dims shape = apart.shape();
    shape[stretch_.axis + 1] = stretch_.factor;
    Dims merged = x_.shape();
    merged[stretch_.axis] = stretch_.size;
    return reshape(broadcast_to(apart, shape), merged);
  }

  Value nearest(Value at) const {
    const auto down = [](Value v) { return apply(Op::Floor, {v}); };
    const auto up = [](Value v) { return apply(Op::Ceil, {v}); };
    switch (how_.nearest) {
      case Nearest::HalfDown: return up(at - 0.5);
      case Nearest::HalfUp: return down(at + 0.5);
      case Nearest::Down: return down(at);
      case Nearest::Up: return up(at);
      case Nearest::UpIfShrinking: break;
    }
    return select(less(stretch_.to, stretch_.from), up(at), down(at));
  }

  /// How many elements on each side of a position the filter may reach.
  Dim reach() const {
    const int64_t radius = how_.filter.radius();
    if (!how_.antialias) return radius;
    // However the size was rounded, the scale is at least (size - 1/2) / length.
    return max(ceil_div(2 * radius * length_, max(2 * stretch_.size - 1, 1)), radius);
  }

  Value interpolate(Value positions) const {
    const Value at = unsqueeze(positions, {1});
    const Value offsets = cast(range(x_.graph(), 1 - reach(), 1 + reach(), 1), DType::F64);
    const Value taps = apply(Op::Floor, {at}) + offsets;
    const Value one = scalar_like(at, 1);
    const Value zoom = how_.antialias ? minimum(stretch_.to / stretch_.from, one) : one;
    Value weights = how_.filter.weight((taps - at) * zoom);
    if (how_.exclude_outside) weights = weights * cast(is_within(taps, length_), DType::F64);
    if (how_.exclude_outside || how_.antialias) weights = weights / sum(weights, {1});
    return combine(clamped_index(taps, length_), cast(weights, x_.dtype()));
  }

  /// Both have a row of taps for each element of the result.
  Value combine(Value indices, Value weights) const {
    const int64_t axis = stretch_.axis;
    const Dim& taps = indices.dim(1);
    if (!taps.is_constant() || taps.value() > max_unrolled_taps) {
      const Value terms = weighted(take(x_, indices, axis), along_axis(weights));
      return squeeze(sum(terms, {axis + 1}), {axis + 1});
    }
    Value total;
    for (int64_t tap = 0; tap < taps.value(); ++tap) {
      const auto column = [&](Value rows) { return squeeze(narrow(rows, 1, tap, 1), {1}); };
      const Value term = weighted(take(x_, column(indices), axis), along_axis(column(weights)));
      total = total ? total + term : term;
    }
    return total;
  }

  Value x_;
  const Stretch& stretch_;
  const Resampling& how_;
  Dim length_;  ///< Of the input.
  Value start_;
  Value end_;
};

/// Gathering along an inner axis costs most, so that is done while the image is smallest: the
/// axes that shrink come first, from the outside in, and then the others from the inside out.
std::vector<int64_t> cheapest_order(Value x, const std::vector<Stretch>& stretches) {
  std::vector<int64_t> order = axis_range(0, std::ssize(stretches));
  std::ranges::sort(order, {}, [&](int64_t i) {
    const int64_t axis = stretches[i].axis;
    return proves_le(stretches[i].size, x.dim(axis)) ? axis : 2 * x.rank() - axis;
  });
  return order;
}

Value resize(Value x, const std::vector<Stretch>& stretches, const Resampling& how) {
  const int64_t count = std::ssize(stretches);
  const bool crops = how.alignment == Alignment::Region;
  const auto bound = [&](int64_t i) {
    if (!crops) return Value();
    return cast(element(conform(how.region, {2 * count}, "the region"), i), DType::F64);
  };
  Value y = how.filter.kind == Interpolation::Nearest ? x : to_real(x);
  Value inside = scalar(x.graph(), make_scalar(DType::Bool, 1));
  for (const int64_t i : cheapest_order(x, stretches)) {
    const AxisResizer resizer(y, stretches[i], how, bound(i), bound(count + i));
    y = resizer.resize();
    if (!crops) continue;
    const Value within = is_within(resizer.positions(), x.dim(stretches[i].axis));
    inside = apply(Op::And, {inside, resizer.along_axis(within)});
  }
  if (crops) y = select(inside, y, scalar_like(y, how.outside));
  return y.dtype() == x.dtype() ? y : from_real(y, x.dtype());
}

Axes distinct_axes(Axes axes, Value x) {
  for (int64_t& axis : axes) axis = checked_axis(axis, x.rank());
  require(std::set(axes.begin(), axes.end()).size() == axes.size(), "the axes {} are not distinct",
          to_dims(axes));
  return axes;
}

void check_sizes(Graph& graph, const Axes& axes, const Dims& sizes) {
  require(sizes.size() == axes.size(), "the sizes {} are not one for each of {} axes", sizes,
          axes.size());
  for (const Dim& size : sizes) graph.check({size, "a size cannot be {}", {size}});
}

/// `length * scale`, rounded down. The product is a float32's, so that 10 times 0.7 is 7.
Dim scaled_size(const Dim& length, Value scale) {
  if (const std::optional<double> known = known_real(scale)) {
    require(*known > 0 && *known < max_dim, "a scale cannot be {}", *known);
    const double parts = *known * scale_parts;
    if (parts == std::floor(parts)) return length * static_cast<int64_t>(parts) / scale_parts;
  }
  return read_size(cast(apply(Op::Floor, {dim_like(scale, length) * scale}), DType::I64));
}

/// 0 unless `size` is known to be a multiple of `length`.
int64_t whole_ratio(const Dim& size, const Dim& length) {
  if (size == length) return 1;
  const Dim ratio = length == 0 ? 0 : size / length;
  return ratio.is_constant() && ratio * length == size ? ratio.value() : 0;
}

/// Gives all axes the least or the greatest of their scales.
void scale_alike(Value x, std::vector<Stretch>& stretches, Fit fit) {
  const std::vector<Stretch> given = stretches;
  const bool least = fit == Fit::NotLarger;
  for (Stretch& stretch : stretches) {
    for (const Stretch& other : given) {
      if (other.axis == stretch.axis) continue;
      const Dim length = max(x.dim(other.axis), 1);
      const Dim size = (2 * other.size * x.dim(stretch.axis) + length) / (2 * length);
      stretch.size = least ? min(stretch.size, size) : max(stretch.size, size);
      const Value ours = stretch.to * other.from;
      const Value theirs = other.to * stretch.from;
      const Value yields = least ? less(theirs, ours) : less(ours, theirs);
      stretch.to = select(yields, other.to, stretch.to);
      stretch.from = select(yields, other.from, stretch.from);
      stretch.factor = 0;
    }
  }
}

}  // namespace

Value resize_to(Value x, const Axes& axes, const Dims& sizes, Fit fit, const Resampling& how) {
  check_sizes(x.graph(), axes, sizes);
  Graph& graph = x.graph();
  std::vector<Stretch> stretches;
  for (const int64_t axis : distinct_axes(axes, x)) {
    const Dim& size = sizes[stretches.size()];
    stretches.push_back(
        {axis, size, real(graph, size), real(graph, x.dim(axis)), whole_ratio(size, x.dim(axis))});
  }
  if (fit != Fit::Stretch) scale_alike(x, stretches, fit);
  return resize(x, stretches, how);
}

Value resize_by(Value x, const Axes& axes, Value scales, const Resampling& how) {
  require(scales.dtype() == DType::F32, "the scales must be float32, but are {}", scales.type());
  scales = conform(scales, {std::ssize(axes)}, "the list of scales");
  std::vector<Stretch> stretches;
  for (const int64_t axis : distinct_axes(axes, x)) {
    const Value scale = element(scales, std::ssize(stretches));
    const Dim size = scaled_size(x.dim(axis), scale);
    const double known = known_real(scale).value_or(0);
    const auto factor = static_cast<int64_t>(known == std::floor(known) ? known : 0);
    stretches.push_back({axis, size, cast(scale, DType::F64), real(x.graph(), 1), factor});
  }
  return resize(x, stretches, how);
}

Value resize_in_steps(Value x, const Axes& axes, const Dims& sizes, const Values& steps,
                      const Resampling& how) {
  check_sizes(x.graph(), axes, sizes);
  std::vector<Stretch> stretches;
  for (const int64_t axis : distinct_axes(axes, x)) {
    const Dim& size = sizes[stretches.size()];
    const Value step = cast(steps.at(stretches.size()), DType::F64);
    const bool stays = size == x.dim(axis) && known_real(step) == 1;
    stretches.push_back({axis, size, real(x.graph(), 1), step, stays ? 1 : 0});
  }
  return resize(x, stretches, how);
}

Value crop_or_pad_centred(Value x, const Axes& axes, const Dims& sizes) {
  check_sizes(x.graph(), axes, sizes);
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  auto size = sizes.begin();
  for (const int64_t axis : distinct_axes(axes, x)) {
    const Dim growth = *size++ - x.dim(axis);
    before[axis] = max(growth, 0) / 2 - max(-growth, 0) / 2;
    after[axis] = growth - before[axis];
  }
  return pad(x, before, after, scalar_like(x, 0));
}

}  // namespace trivet::ops
