// Convolution, pooling, and the operators that lay patches out in an image.
#include "frontend/onnx/ops/standard/windows.h"

#include "frontend/onnx/choice.h"
#include "frontend/onnx/ops/standard/families.h"
#include "ops/nn/layers.h"
#include "ops/nn/patches.h"
#include "ops/nn/pool_indices.h"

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

ops::BlockOrder read_block_order(NodeReader& node) {
  using enum ops::BlockOrder;
  return read_choice<ops::BlockOrder>(node, "mode",
                                      {{"DCR", ChannelsLast}, {"CRD", ChannelsFirst}});
}

Values conv(NodeReader& node) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  return {ops::convolution(x, weights, node.optional_input(2), read_conv_window(node, x, weights),
                           node.integer("group").value_or(1))};
}

/// The spatial sizes that a transposed convolution is told to have, if any.
std::optional<Dims> read_output_space(NodeReader& node, Dims space, const Dims& strides) {
  if (const std::optional<Integers> given = node.integers("output_shape")) {
    // Some exporters put the batch and the channels first.
    const size_t skipped = given->size() == space.size() + 2 ? 2 : 0;
    return part(read_list(node, "output_shape", skipped + space.size(), 0), skipped);
  }
  if (!pads_same(node)) return std::nullopt;
  for (size_t i = 0; i < space.size(); ++i) space[i] = space[i] * strides[i];
  return space;
}

Values conv_transpose(NodeReader& node) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Dims space = space_of(x);
  Window window = read_conv_window(node, x, weights);
  const Dims extra = read_list(node, "output_padding", space.size(), 0);
  const std::optional<Dims> wanted = read_output_space(node, space, window.strides);
  for (size_t i = 0; i < space.size(); ++i) {
    if (wanted) {
      const Dim excess = window.covered_length(i, space[i]) + extra[i] - (*wanted)[i];
      const bool upper = node.text("auto_pad") == "SAME_UPPER";
      window.before[i] = max(upper ? excess : excess + 1, 0) / 2;
      window.after[i] = excess - window.before[i];
    }
    window.after[i] = window.after[i] - extra[i];
  }
  return {ops::transposed_convolution(x, weights, node.optional_input(2), window,
                                      node.integer("group").value_or(1))};
}

Values col2im(NodeReader& node) {
  const Dims space = node.sizes(1, "image_shape", ops::Sign::NotNegative);
  const Dims block = to_dims(numbers(node.sizes(2, "block_shape"), "block_shape"));
  return {ops::add_patches(node.input(0), space, read_window(node, space, block))};
}

Values lp_pool(NodeReader& node) {
  return {ops::lp_pool(node.input(0), read_pool_window(node), read_rounding(node),
                       node.integer("p").value_or(2))};
}

Values global_lp_pool(NodeReader& node) {
  return {ops::global_lp_pool(node.input(0), node.integer("p").value_or(2))};
}

Values depth_to_space(NodeReader& node) {
  const int64_t block = required(node.integer("blocksize"), "blocksize");
  return {ops::depth_to_space(node.input(0), block, read_block_order(node))};
}

Values space_to_depth(NodeReader& node) {
  const int64_t block = required(node.integer("blocksize"), "blocksize");
  return {ops::space_to_depth(node.input(0), block, read_block_order(node))};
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
    shape[2 + i] = window.covered_length(i, x.dim(2 + i)) - window.before[i] - window.after[i];
  }
  shape = node.optional_dims(2, "output_shape").value_or(shape);
  require(std::ssize(shape) == x.rank(), "output_shape {} does not fit {}", shape, x.type());
  return {ops::max_unpool(x, node.input(1), shape)};
}

Values average_pool(NodeReader& node) {
  return {ops::average_pool(node.input(0), read_pool_window(node), read_rounding(node),
                            node.flag("count_include_pad"))};
}

}  // namespace

Window read_conv_window(NodeReader& node, Value x, Value weights) {
  Window window = read_window(node, space_of(x), space_of(weights));
  if (const std::optional<Integers> size = node.integers("kernel_shape")) {
    const Dims shape = join(part(weights.shape(), 0, 2), to_dims(*size));
    ops::conform(weights, shape, "the weights, going by kernel_shape,");
  }
  return window;
}

const OperatorTable window_operators{
    {"AveragePool", average_pool},
    {"Col2Im", col2im},
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"DepthToSpace", depth_to_space},
    {"GlobalAveragePool", unary<ops::global_average_pool>},
    {"GlobalLpPool", global_lp_pool},
    {"GlobalMaxPool", unary<ops::global_max_pool>},
    {"LpPool", lp_pool},
    {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
    {"SpaceToDepth", space_to_depth},
};

}  // namespace trivet::onnx
