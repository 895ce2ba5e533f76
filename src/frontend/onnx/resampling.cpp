// Resizing, and sampling at positions that are data.
#include <algorithm>

#include "frontend/onnx/choice.h"
#include "frontend/onnx/operators.h"
#include "ops/math.h"
#include "ops/resize.h"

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
  const std::vector<float> given = required(node.reals("scales"), "scales");
  const Tensor scales(DType::F32, {std::ssize(given)});
  std::ranges::copy(given, scales.values<float>().begin());
  return ops::constant(node.graph(), scales);
}

/// Also the first form of Resize.
Values upsample(NodeReader& node) {
  const Value x = node.input(0);
  const auto kind = read_choice<Interpolation>(
      node, "mode", {{"nearest", Interpolation::Nearest}, {"linear", Interpolation::Linear}});
  return {ops::resize_by(x, ops::axis_range(0, x.rank()), read_upsample_scales(node),
                         {{kind}, ops::Alignment::First, ops::Nearest::UpIfShrinking})};
}

Values resize(NodeReader& node) {
  if (node.opset() < 11) return upsample(node);
  const Value x = node.input(0);
  const ops::Axes axes = node.integers("axes").value_or(ops::axis_range(0, x.rank()));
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
  return {ops::resize_to(x, axes, node.sizes(3, "sizes"), fit, read_resampling(node))};
}

}  // namespace

const OperatorTable resampling_operators{
    {"Resize", resize},
    {"Upsample", upsample},
};

}  // namespace trivet::onnx
