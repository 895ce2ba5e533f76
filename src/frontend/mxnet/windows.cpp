// Convolutions, pools and upsampling.
#include <algorithm>
#include <limits>

#include "frontend/mxnet/operators.h"
#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/nn/patches.h"
#include "ops/vision/resize.h"

namespace trivet::mxnet {
namespace {

/// An image's layout, which a convolution's weights share.
class Layout {
 public:
  explicit Layout(NodeReader& node)
      : is_last_(node.choice("layout", {"NCHW", "NCW", "NCDHW", "NHWC", "NWC", "NDHWC"})
                     .ends_with('C')) {}

  Value to_first(Value x) const { return is_last_ ? ops::channels_first(x) : x; }
  Value from_first(Value x) const { return is_last_ ? ops::channels_last(x) : x; }

 private:
  bool is_last_;
};

/// A number for each spatial axis of `x`. An empty tuple stands for `fallback`.
Dims per_axis(NodeReader& node, const std::string& name, Value x, std::optional<int64_t> fallback) {
  const size_t rank = ops::spatial_axes(x).size();
  const Integers given = node.integers(name);
  if (given.empty() && fallback) return {Dims(rank, *fallback)};
  require(given.size() == rank, "{} has {} numbers, but {} has {} spatial axes", name, given.size(),
          x.type(), rank);
  const int64_t least = fallback.value_or(1);
  require(std::ranges::min(given) >= least, "{} has a number below {}", name, least);
  return to_dims(given);
}

Window read_window(NodeReader& node, Value x) {
  const Dims padding = per_axis(node, "pad", x, 0);
  return {per_axis(node, "kernel", x, std::nullopt), per_axis(node, "stride", x, 1),
          per_axis(node, "dilate", x, 1), padding, padding};
}

void check_weights(Value weights, const Dims& channels, const Window& window) {
  const Dims expected = join(channels, window.size);
  require(weights.shape() == expected || !constants(expected),
          "the weights are {}, but the input and the attributes call for {}", weights.type(),
          expected);
}

Values convolution(NodeReader& node) {
  const Layout layout(node);
  const Value x = layout.to_first(node.input(0));
  const Value weights = layout.to_first(node.input(1));
  const Window window = read_window(node, x);
  const int64_t groups = node.count("num_group", 1);
  check_weights(weights, {node.count("num_filter"), x.dim(1) / groups}, window);
  const Value bias = node.flag("no_bias") ? Value() : node.input(2);
  return {layout.from_first(ops::convolution(x, weights, bias, window, groups))};
}

Values deconvolution(NodeReader& node) {
  const Layout layout(node);
  const Value x = layout.to_first(node.input(0));
  const Value weights = layout.to_first(node.input(1));
  Window window = read_window(node, x);
  const int64_t groups = node.count("num_group", 1);
  check_weights(weights, {x.dim(1), node.count("num_filter") / groups}, window);
  const Dims extra = per_axis(node, "adj", x, 0);
  const Dims target = per_axis(node, "target_shape", x, 0);
  const bool has_target = target != Dims(target.size(), 0);
  for (size_t i = 0; i < target.size(); ++i) {
    window.after[i] = window.after[i] - extra[i];
    if (!has_target) continue;
    const Dim excess = window.covered_length(i, x.shape()[i + 2]) - target[i];
    x.graph().check({excess, "target_shape is too large, at {}", {target[i]}});
    window.after[i] = excess / 2;
    window.before[i] = excess - window.after[i];
  }
  const Value bias = node.flag("no_bias", true) ? Value() : node.input(2);
  return {layout.from_first(ops::transposed_convolution(x, weights, bias, window, groups))};
}

/// The window with room for a last position that hangs over the padded input.
Window overhanging(Window window) {
  for (size_t i = 0; i < window.size.size(); ++i)
    window.after[i] = window.after[i] + window.strides[i] - 1;
  return window;
}

/// Rounding up keeps a last position even if it lies wholly outside the input. It gives `fill`.
Value with_empty_positions(Value y, Value x, const Window& window, double fill) {
  const Dims space = overhanging(window).result_shape(part(x.shape(), 2));
  Dims missing(y.rank(), 0);
  for (size_t i = 0; i < space.size(); ++i) missing[i + 2] = space[i] - y.shape()[i + 2];
  const Dims none(y.rank(), 0);
  return missing == none ? y : ops::pad(y, none, missing, ops::scalar_like(y, fill));
}

/// The p-th root of a sum of p-th powers. Unlike a norm, it keeps the signs.
Value power_sum(Value x, int64_t p, const std::function<Value(Value)>& add) {
  if (p == 1) return add(x);
  const Value total = add(ops::pow(x, ops::dim_like(x, p)));
  if (p == 2) return ops::sqrt(total);
  const Value root = ops::pow(ops::abs(total), ops::scalar_like(x, 1.0 / 3));
  return ops::sign(total) * root;
}

struct Pool {
  std::string_view kind;
  int64_t power;
  bool counts_padding;

  Value everywhere(Value x) const {
    if (kind == "max") return ops::global_max_pool(x);
    if (kind == "avg") return ops::global_average_pool(x);
    return power_sum(x, power, [](Value y) { return ops::sum(y, ops::spatial_axes(y)); });
  }

  Value sliding(Value x, const Window& window, ops::Rounding rounding) const {
    const bool up = rounding == ops::Rounding::Up;
    if (kind == "max") {
      const Value y = ops::max_pool(x, window, rounding);
      return up ? with_empty_positions(y, x, window, std::numeric_limits<float>::lowest()) : y;
    }
    if (kind == "avg") {
      const Value y = ops::average_pool(x, window, rounding, counts_padding);
      return up ? with_empty_positions(y, x, window, 0) : y;
    }
    return ops::channels_first(power_sum(ops::channels_last(x), power, [&](Value y) {
      return ops::pool(Op::Add, y, up ? overhanging(window) : window);
    }));
  }
};

Values pooling(NodeReader& node) {
  const Layout layout(node);
  const Value x = layout.to_first(node.input(0));
  const std::string_view kind = node.choice("pool_type", {"max", "avg", "sum", "lp"});
  node.ignore({"p_value"});  // Gluon gives one to every kind.
  const Pool pool{kind, kind == "lp" ? node.count("p_value", std::nullopt, 3) : 1,
                  node.flag("count_include_pad", true)};
  const std::string_view convention = node.choice("pooling_convention", {"valid", "full", "same"});
  require(!node.has("output_size"), "output_size is not supported");
  if (node.flag("global_pool")) {
    node.ignore({"kernel", "pad", "stride"});
    return {layout.from_first(pool.everywhere(x))};
  }
  Window window = read_window(node, x);
  if (convention == "same") {
    require(kind == "max" && window.before == Dims{0},
            "the convention \"same\" is only for a max pool of one axis, with no padding");
    window.after[0] = window.size[0] - 1;
  }
  const auto rounding = convention == "full" ? ops::Rounding::Up : ops::Rounding::Down;
  return {layout.from_first(pool.sliding(x, window, rounding))};
}

/// This takes its padding, and the overhang of "full", for zeros of the image.
Values old_pooling(NodeReader& node) {
  Values results = pooling(node);
  if (node.flag("global_pool")) return results;
  const Dims padding = read_window(node, node.input(0)).before;
  require(padding == Dims(padding.size(), 0) &&
              node.choice("pooling_convention", {"valid", "full"}) == "valid",
          "padding and the convention \"full\" are not supported");
  return results;
}

/// Each image is enlarged to the size that the first one gets.
Value enlarge_all(const Values& images, int64_t scale, bool adds) {
  const ops::Axes axes = ops::spatial_axes(images[0]);
  Dims space = part(images[0].shape(), 2);
  for (Dim& size : space) size = size * scale;
  const ops::Resampling nearest{.alignment = ops::Alignment::First, .nearest = ops::Nearest::Down};
  Values parts;
  for (const Value image : images) {
    const Value part = ops::resize_to(image, axes, space, ops::Fit::Stretch, nearest);
    if (adds && !parts.empty()) {
      parts[0] = parts[0] + part;
    } else {
      parts.push_back(part);
    }
  }
  return parts.size() == 1 ? parts[0] : ops::concat(parts, 1);
}

/// The bilinear form is a transposed convolution for each channel, by weights that the model has.
Values upsampling(NodeReader& node) {
  node.ignore({"num_args", "num_filter"});
  const int64_t scale = node.count("scale");
  const bool adds = node.choice("multi_input_mode", {"concat", "sum"}) == "sum";
  if (node.choice("sample_type", {"nearest", "bilinear"}) == "nearest")
    return {enlarge_all(node.inputs(), scale, adds)};
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const auto both = [](int64_t number) { return Dims(2, number); };
  const Window window{both(2 * scale - scale % 2), both(scale), both(1), both(scale / 2),
                      both(scale / 2)};
  const int64_t channels = node.count("num_filter");
  check_weights(weights, {channels, 1}, window);
  return {ops::transposed_convolution(x, weights, {}, window, channels)};
}

}  // namespace

const OperatorTable window_operators{
    {"Convolution Convolution_v1", convolution},
    {"Deconvolution", deconvolution},
    {"Pooling", pooling},
    {"Pooling_v1", old_pooling},
    {"UpSampling", upsampling},
};

}  // namespace trivet::mxnet
