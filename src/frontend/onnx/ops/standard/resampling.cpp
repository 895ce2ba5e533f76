// Resizing, and sampling at positions that are data.
#include <algorithm>

#include "frontend/onnx/choice.h"
#include "frontend/onnx/ops/standard/families.h"
#include "frontend/onnx/ops/standard/windows.h"
#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"
#include "ops/vision/resize.h"
#include "ops/vision/sampling.h"

namespace trivet::onnx {
namespace {

using ops::Interpolation;

ops::Resampling read_resampling(NodeReader& node) {
  using ops::Alignment;
  using ops::Nearest;
  ops::Resampling how;
  how.filter = {read_choice<Interpolation>(node, "mode",
                                           {{"nearest", Interpolation::Nearest},
                                            {"linear", Interpolation::Linear},
                                            {"cubic", Interpolation::Cubic}}),
                node.real("cubic_coeff_a").value_or(-0.75)};
  how.alignment = read_choice<Alignment>(node, "coordinate_transformation_mode",
                                         {{"half_pixel", Alignment::Edges},
                                          {"pytorch_half_pixel", Alignment::EdgesUnlessOne},
                                          {"tf_half_pixel_for_nn", Alignment::EdgesUnshifted},
                                          {"half_pixel_symmetric", Alignment::Centres},
                                          {"asymmetric", Alignment::First},
                                          {"align_corners", Alignment::Ends},
                                          {"tf_crop_and_resize", Alignment::Region}});
  how.nearest = read_choice<Nearest>(node, "nearest_mode",
                                     {{"round_prefer_floor", Nearest::HalfDown},
                                      {"round_prefer_ceil", Nearest::HalfUp},
                                      {"floor", Nearest::Down},
                                      {"ceil", Nearest::Up}});
  how.antialias = node.flag("antialias");
  how.exclude_outside = node.flag("exclude_outside");
  how.region = how.alignment == Alignment::Region ? node.input(1) : node.optional_input(1);
  how.outside = node.real("extrapolation_value").value_or(0);
  return how;
}

Value read_upsample_scales(NodeReader& node) {
  if (node.opset() >= 9) return node.input(1);
  return vector_constant(node.graph(), DType::F32, required(node.reals("scales"), "scales"));
}

/// Also the first form of Resize.
Values upsample(NodeReader& node) {
  const Value x = node.input(0);
  const auto kind = read_choice<Interpolation>(
      node, "mode", {{"nearest", Interpolation::Nearest}, {"linear", Interpolation::Linear}});
  return {ops::resize_by(x, axis_range(0, x.rank()), read_upsample_scales(node),
                         {{kind}, ops::Alignment::First, ops::Nearest::UpIfShrinking})};
}

Values resize(NodeReader& node) {
  if (node.opset() < 11) return upsample(node);
  const Value x = node.input(0);
  const ops::Axes axes = node.integers("axes").value_or(axis_range(0, x.rank()));
  const auto fit = read_choice<ops::Fit>(node, "keep_aspect_ratio_policy",
                                         {{"stretch", ops::Fit::Stretch},
                                          {"not_larger", ops::Fit::NotLarger},
                                          {"not_smaller", ops::Fit::NotSmaller}});
  // An empty tensor is the older way to leave an input out.
  const auto given = [&](size_t index) {
    const Value list = node.optional_input(index);
    return list && product(list.shape()) != 0;
  };
  require(given(2) != given(3), "it needs either scales or sizes");
  if (given(2)) return {ops::resize_by(x, axes, node.input(2), read_resampling(node))};
  return {ops::resize_to(x, axes, node.sizes(3, "sizes", ops::Sign::NotNegative), fit,
                         read_resampling(node))};
}

Values center_crop_pad(NodeReader& node) {
  const Value x = node.input(0);
  const ops::Axes axes = node.integers("axes").value_or(axis_range(0, x.rank()));
  return {ops::crop_or_pad_centred(x, axes, node.sizes(1, "shape", ops::Sign::NotNegative))};
}

ops::GridEnds read_grid_ends(NodeReader& node) {
  return node.flag("align_corners") ? ops::GridEnds::Centres : ops::GridEnds::Edges;
}

Values grid_sample(NodeReader& node) {
  const auto kind = read_choice<Interpolation>(node, "mode",
                                               {{"linear", Interpolation::Linear},
                                                {"bilinear", Interpolation::Linear},
                                                {"nearest", Interpolation::Nearest},
                                                {"cubic", Interpolation::Cubic},
                                                {"bicubic", Interpolation::Cubic}});
  const auto beyond = read_choice<ops::Beyond>(node, "padding_mode",
                                               {{"zeros", ops::Beyond::Zeros},
                                                {"border", ops::Beyond::Border},
                                                {"reflection", ops::Beyond::Reflection}});
  return {ops::grid_sample(node.input(0), node.input(1), kind, beyond, read_grid_ends(node))};
}

Values affine_grid(NodeReader& node) {
  const Dims size = node.sizes(1, "size", ops::Sign::NotNegative);
  require(size.size() >= 3, "the size {} has no spatial axis", size);
  const Value grid = ops::affine_grid(node.input(0), part(size, 2), read_grid_ends(node));
  node.graph().check_equal(grid.dim(0), size[0], "there are {} affine maps for a batch of {}",
                           {grid.dim(0), size[0]});
  return {grid};
}

Values deform_conv(NodeReader& node) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Value y = ops::deformable_convolution(
      x, weights, node.input(2), node.optional_input(4), read_conv_window(node, x, weights),
      node.integer("group").value_or(1), node.integer("offset_group").value_or(1));
  return {ops::add_bias(y, node.optional_input(3))};
}

/// The boxes of a region-of-interest operator, with `columns` numbers for each.
Value read_boxes(NodeReader& node, int64_t columns) {
  const Value boxes = node.input(1);
  require(boxes.rank() == 2, "the boxes must be a matrix, but are {}", boxes.type());
  return ops::conform(boxes, {boxes.dim(0), columns}, "the list of boxes");
}

Values roi_align(NodeReader& node) {
  Value corners = read_boxes(node, 4) * node.real("spatial_scale").value_or(1);
  const bool half_pixel =
      node.opset() >= 16 && read_choice<bool>(node, "coordinate_transformation_mode",
                                              {{"half_pixel", true}, {"output_half_pixel", false}});
  if (half_pixel) {
    corners = corners - 0.5;
  } else {  // In the older form, a box is at least one pixel wide and high.
    const Values ends = ops::split(corners, 1, {2, 2});
    corners = ops::concat({ends[0], ops::maximum(ends[1], ends[0] + 1)}, 1);
  }
  const Dims bins{node.integer("output_height").value_or(1),
                  node.integer("output_width").value_or(1)};
  return {ops::roi_align(node.input(0), {corners, node.input(2)}, bins,
                         node.integer("sampling_ratio").value_or(0),
                         read_choice<Op>(node, "mode", {{"avg", Op::Add}, {"max", Op::Max}}))};
}

Values max_roi_pool(NodeReader& node) {
  const Values columns = ops::split(read_boxes(node, 5), 1, {1, 4});
  const ops::Boxes boxes{columns[1] * node.real("spatial_scale").value_or(1),
                         ops::cast(ops::squeeze(columns[0], {1}), DType::I64)};
  const Integers bins = required(node.integers("pooled_shape"), "pooled_shape");
  return {ops::max_roi_pool(node.input(0), boxes, to_dims(bins))};
}

}  // namespace

const OperatorTable resampling_operators{
    {"AffineGrid", affine_grid},
    {"CenterCropPad", center_crop_pad},
    {"DeformConv", deform_conv},
    {"GridSample", {grid_sample, "At most 10 spatial axes for linear, and 5 for cubic."}},
    {"MaxRoiPool", max_roi_pool},
    {"Resize", resize},
    {"RoiAlign", roi_align},
    {"Upsample", upsample},
};

}  // namespace trivet::onnx
