// Normalisation.
#include "ops/nn/normalisation.h"

#include "frontend/onnx/ops/standard/families.h"
#include "frontend/onnx/tensors.h"
#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

double read_epsilon(NodeReader& node) { return node.real("epsilon").value_or(1e-5); }

DType read_stash_type(NodeReader& node) { return to_dtype(node.integer("stash_type").value_or(1)); }

/// The first input, in at least the precision that `stash_type` asks for.
Value stashed_input(NodeReader& node) {
  const Value x = ops::upcast(node.input(0));
  return read_stash_type(node) == DType::F64 ? ops::cast(x, DType::F64) : x;
}

/// Normalises by the batch's own statistics, and moves the running ones toward those.
Values train_batch_norm(Value x, const ops::BatchNormWeights& weights, double epsilon,
                        double momentum) {
  ops::Axes axes = axis_range(0, x.rank());
  std::erase(axes, 1);
  const ops::Moments moments = ops::moments(x, axes);
  const Value mean = ops::squeeze(moments.mean, axes);
  const Value variance = ops::squeeze(moments.variance, axes);
  const auto update = [&](Value running, Value current) {
    const Value kept = ops::upcast(ops::conform(running, current.shape(), "a running statistic"));
    return ops::cast(kept * momentum + ops::cast(current, kept.dtype()) * (1 - momentum),
                     running.dtype());
  };
  return {ops::batch_norm(x, {weights.gamma, weights.beta, mean, variance}, epsilon),
          update(weights.mean, mean), update(weights.variance, variance)};
}

Values batch_normalization(NodeReader& node) {
  node.keep_halves();
  const Value x = node.input(0);
  require(x.rank() >= 1, "the input needs a batch, but is {}", x.type());
  // With spatial=0, each element of an image is a channel. A vector is one channel.
  const bool flat = node.integer("spatial") == 0 || x.rank() == 1;
  const auto weight = [&](size_t index) {
    const Value given = node.input(index);
    return flat ? ops::reshape(given, {product(given.shape())}) : given;
  };
  const Value image = ops::upcast(flat ? ops::flatten(x, 1) : x);
  const ops::BatchNormWeights weights{weight(1), weight(2), weight(3), weight(4)};
  const double momentum = node.real("momentum").value_or(0.9);
  Values results = node.flag("training_mode")
                       ? train_batch_norm(image, weights, read_epsilon(node), momentum)
                       : Values{ops::batch_norm(image, weights, read_epsilon(node))};
  results[0] = ops::cast(ops::reshape(results[0], x.shape()), x.dtype());
  return results;
}

Values layer_normalization(NodeReader& node) {
  node.keep_halves();
  const Value x = node.input(0);
  const DType stash = read_stash_type(node);
  const ops::LayerNorm norm = ops::layer_norm(
      ops::upcast(x), ops::upcast(node.input(1)), ops::upcast(node.optional_input(2)),
      node.integer("axis").value_or(-1), read_epsilon(node));
  return {ops::cast(norm.result, x.dtype()), ops::cast(norm.mean, stash),
          ops::cast(norm.inverse_deviation, stash)};
}

Values instance_normalization(NodeReader& node) {
  return {ops::instance_norm(node.input(0), node.input(1), node.input(2), read_epsilon(node))};
}

Values group_normalization(NodeReader& node) {
  const Value x = stashed_input(node);
  const int64_t groups = required(node.integer("num_groups"), "num_groups");
  require(x.rank() >= 2 && groups >= 1, "{} cannot have {} groups of channels", x.type(), groups);
  const auto weight = [&](size_t index) {
    const Value given = ops::cast(node.input(index), x.dtype());
    if (node.opset() >= 21 || given.shape() == Dims{x.dim(1)}) return given;
    const Value column = ops::unsqueeze(ops::conform(given, {groups}, "a group's weights"), {1});
    return ops::reshape(ops::broadcast_to(column, {groups, x.dim(1) / groups}), {x.dim(1)});
  };
  const Value y = ops::group_norm(x, weight(1), weight(2), groups, read_epsilon(node));
  return {ops::cast(y, node.input(0).dtype())};
}

Values rms_normalization(NodeReader& node) {
  node.keep_halves();
  const Value scale = node.input(1);
  const Value normal =
      ops::rms_norm(stashed_input(node), node.integer("axis").value_or(-1), read_epsilon(node));
  return {ops::cast(normal, scale.dtype()) * ops::broadcast_to(scale, normal.shape())};
}

Values lp_normalization(NodeReader& node) {
  return {ops::unit_norm(node.input(0), node.integer("axis").value_or(-1),
                         node.integer("p").value_or(2))};
}

Values mean_variance_normalization(NodeReader& node) {
  const Value x = node.input(0);
  const ops::Axes axes = node.integers("axes").value_or(ops::Axes{0, 2, 3});
  const auto [mean, variance] = ops::moments(x, axes.empty() ? axis_range(0, x.rank()) : axes);
  return {(x - mean) / (ops::sqrt(variance) + node.real("epsilon").value_or(1e-9))};
}

Values lrn(NodeReader& node) {
  return {ops::local_response_norm(
      node.input(0), required(node.integer("size"), "size"), node.real("alpha").value_or(1e-4),
      node.real("beta").value_or(0.75), node.real("bias").value_or(1))};
}

}  // namespace

const OperatorTable normalisation_operators{
    {"BatchNormalization", {batch_normalization, "No training outputs before opset 14."}},
    {"GroupNormalization", group_normalization},
    {"InstanceNormalization", instance_normalization},
    {"LRN", lrn},
    {"LayerNormalization", layer_normalization},
    {"LpNormalization", lp_normalization},
    {"MeanVarianceNormalization", mean_variance_normalization},
    {"RMSNormalization", rms_normalization},
    // It is ONNX Runtime's own, though in this domain.
    {"SimplifiedLayerNormalization", {rms_normalization, "No inv_std_var."}},
};

}  // namespace trivet::onnx
