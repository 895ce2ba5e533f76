// Normalisation layers.
#include "ops/nn/normalisation.h"

#include "frontend/mxnet/axes.h"
#include "frontend/mxnet/operators.h"
#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::mxnet {
namespace {

Values batch_norm(NodeReader& node) {
  node.ignore({"key", "max_calib_range", "min_calib_range", "momentum", "ndev", "output_mean_var",
               "use_global_stats"});
  const int64_t axis = node.integer("axis", 1);
  const Value x = move_axis(node.input(0), axis, 1);
  const ops::BatchNormWeights weights{node.flag("fix_gamma", true) ? Value() : node.input(1),
                                      node.input(2), node.input(3), node.input(4)};
  return {move_axis(ops::batch_norm(x, weights, node.real("eps", 1e-3)), 1, axis)};
}

Values layer_norm(NodeReader& node) {
  node.ignore({"output_mean_var"});
  const int64_t axis = node.integer("axis", -1);
  const Value x = move_axis(node.input(0), axis, -1);
  const Value scale = ops::conform(node.input(1), {x.dim(-1)}, "the scale");
  const Value bias = ops::conform(node.input(2), {x.dim(-1)}, "the bias");
  const Value y = ops::layer_norm(x, scale, bias, -1, node.real("eps", 1e-5)).result;
  return {move_axis(y, -1, axis)};
}

Values instance_norm(NodeReader& node) {
  const Value x = node.input(0);
  const Value scale = node.input(1);
  return {ops::instance_norm(x, scale, node.input(2), node.real("eps", 1e-3))};
}

/// MXNet 1 has a scale and a bias for each group, and MXNet 2 for each channel.
Values group_norm(NodeReader& node) {
  node.ignore({"output_mean_var"});
  const Value x = node.input(0);
  require(x.rank() >= 2, "the input needs a batch and channels, but is {}", x.type());
  const int64_t groups = node.count("num_groups", 1);
  const auto by_channel = [&](Value vector) {
    if (vector.shape() != Dims{groups}) return vector;
    const Value copies =
        ops::broadcast_to(ops::unsqueeze(vector, {1}), {groups, x.dim(1) / groups});
    return ops::reshape_inferring(copies, {-1});
  };
  const Value scale = by_channel(node.input(1));
  return {ops::group_norm(x, scale, by_channel(node.input(2)), groups, node.real("eps", 1e-5))};
}

Values l2_normalisation(NodeReader& node) {
  const Value x = node.input(0);
  const std::string_view mode = node.choice("mode", {"instance", "channel", "spatial"});
  const ops::Axes axes = axis_range(mode == "spatial" ? 2 : 1, mode == "channel" ? 2 : x.rank());
  return {x / ops::sqrt(ops::sum(x * x, axes) + node.real("eps", 1e-10))};
}

Values local_response_norm(NodeReader& node) {
  return {ops::local_response_norm(node.input(0), node.count("nsize"), node.real("alpha", 1e-4),
                                   node.real("beta", 0.75), node.real("knorm", 2))};
}

}  // namespace

const OperatorTable normalisation_operators{
    {"BatchNorm BatchNorm_v1 _contrib_SyncBatchNorm", batch_norm},
    {"GroupNorm", group_norm},
    {"InstanceNorm", instance_norm},
    {"L2Normalization", l2_normalisation},
    {"LRN", local_response_norm},
    {"LayerNorm", layer_norm},
};

}  // namespace trivet::mxnet
