// Convolution and pooling.
#include "frontend/onnx/operators.h"
#include "ops/layers.h"
#include "ops/pool_indices.h"

namespace trivet::onnx {
namespace {

/// A list attribute of `length` entries, each of which is at least, and by default, `least`.
Dims read_list(NodeReader& node, std::string_view name, size_t length, int64_t least) {
  const Integers list = node.integers(name).value_or(Integers(length, least));
  require(list.size() == length, "{} needs {} entries, but is {}", name, length, to_dims(list));
  for (const int64_t entry : list) {
    require(entry >= least, "{} cannot be less than {}, but is {}", name, least, to_dims(list));
  }
  return to_dims(list);
}

Dims space_of(Value x) {
  require(x.rank() >= 3, "{} has no spatial axis", x.type());
  return part(x.shape(), 2);
}

/// Pads so that the result has `ceil(size / stride)` positions. An odd one out goes last if
/// `upper`.
void pad_same(Window& window, const Dims& space, bool upper) {
  for (size_t i = 0; i < space.size(); ++i) {
    const Dim last_start = (ceil_div(space[i], window.strides[i]) - 1) * window.strides[i];
    const Dim total =
        max(last_start + (window.size[i] - 1) * window.dilations[i] + 1 - space[i], 0);
    window.before[i] = upper ? total / 2 : total - total / 2;
    window.after[i] = total - window.before[i];
  }
}

bool pads_same(NodeReader& node) { return node.text("auto_pad").value_or("").starts_with("SAME"); }

Window read_window(NodeReader& node, const Dims& space, const Dims& size) {
  const size_t rank = space.size();
  require(size.size() == rank, "the kernel {} does not fit the spatial sizes {}", size, space);
  const Dims pads = read_list(node, "pads", 2 * rank, 0);
  Window window{size, read_list(node, "strides", rank, 1), read_list(node, "dilations", rank, 1),
                part(pads, 0, rank), part(pads, rank)};
  const std::string_view mode = node.text("auto_pad").value_or("");
  if (mode.empty() || mode == "NOTSET") return window;
  require(mode == "VALID" || mode == "SAME_UPPER" || mode == "SAME_LOWER", "auto_pad cannot be {}",
          quote(mode));
  require(pads == Dims(2 * rank, 0), "it has both pads and auto_pad");
  if (pads_same(node)) pad_same(window, space, mode == "SAME_UPPER");
  return window;
}

Window read_pool_window(NodeReader& node) {
  const Dims space = space_of(node.input(0));
  required(node.integers("kernel_shape"), "kernel_shape");
  return read_window(node, space, read_list(node, "kernel_shape", space.size(), 1));
}

ops::Rounding read_rounding(NodeReader& node) {
  return node.flag("ceil_mode") && !pads_same(node) ? ops::Rounding::Up : ops::Rounding::Down;
}

Values conv(NodeReader& node) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Window window = read_window(node, space_of(x), space_of(weights));
  if (const std::optional<Integers> size = node.integers("kernel_shape")) {
    const Dims shape = join(part(weights.shape(), 0, 2), to_dims(*size));
    ops::conform(weights, shape, "the weights, going by kernel_shape,");
  }
  return {ops::convolution(x, weights, node.optional_input(2), window,
                           node.integer("group").value_or(1))};
}

Values max_pool(NodeReader& node) {
  const Value x = node.input(0);
  const Window window = read_pool_window(node);
  const Value pooled = ops::max_pool(x, window, read_rounding(node));
  const ops::SpaceOrder order =
      node.flag("storage_order") ? ops::SpaceOrder::ColumnMajor : ops::SpaceOrder::RowMajor;
  if (node.output_count() < 2) return {pooled};
  return {pooled, ops::max_pool_indices(x, pooled, window, order)};
}

Values max_unpool(NodeReader& node) {
  const Value x = node.input(0);
  const Window window = read_pool_window(node);
  Dims shape = x.shape();
  for (size_t i = 0; i < window.size.size(); ++i) {
    const Dim reach = (window.size[i] - 1) * window.dilations[i] + 1;
    shape[2 + i] =
        (shape[2 + i] - 1) * window.strides[i] + reach - window.before[i] - window.after[i];
  }
  shape = node.optional_sizes(2, "output_shape").value_or(shape);
  require(std::ssize(shape) == x.rank(), "output_shape {} does not fit {}", shape, x.type());
  return {ops::max_unpool(x, node.input(1), shape)};
}

Values average_pool(NodeReader& node) {
  return {ops::average_pool(node.input(0), read_pool_window(node), read_rounding(node),
                            node.flag("count_include_pad"))};
}

}  // namespace

const OperatorTable window_operators{
    {"AveragePool", average_pool},
    {"Conv", conv},
    {"GlobalAveragePool", unary<ops::global_average_pool>},
    {"GlobalMaxPool", unary<ops::global_max_pool>},
    {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
};

}  // namespace trivet::onnx
