// Activation functions, softmaxes, and the losses that end a model made for training.
#include "ops/nn/activations.h"

#include <limits>

#include "frontend/mxnet/axes.h"
#include "frontend/mxnet/operators.h"
#include "ops/math/math.h"
#include "ops/nn/attention.h"
#include "ops/tensor/shaping.h"

namespace trivet::mxnet {
namespace {

Value log_sigmoid(Value x) { return -ops::softplus(-x); }

Values activation(NodeReader& node) {
  static const std::map<std::string_view, Value (*)(Value)> functions{
      {"log_sigmoid", log_sigmoid}, {"mish", ops::mish},         {"relu", ops::relu},
      {"sigmoid", ops::sigmoid},    {"softrelu", ops::softplus}, {"softsign", ops::softsign},
      {"tanh", ops::tanh}};
  const std::string_view kind = node.text("act_type");
  require(functions.contains(kind), "act_type {} is not supported", quote(kind));
  return {functions.at(kind)(node.input(0))};
}

/// A vector of slopes runs along the channels.
Value prelu(Value x, Value slopes) {
  if (slopes.rank() == 1 && x.rank() > 2) slopes = along(slopes, x, 1);
  return ops::leaky_relu(x, ops::broadcast_to(slopes, x.shape()));
}

Values leaky_relu(NodeReader& node) {
  const Value x = node.input(0);
  const std::string_view kind = node.choice(
      "act_type", {"leaky", "elu", "gelu", "gelu_erf", "gelu_tanh", "prelu", "rrelu", "selu"});
  const double slope = node.real("slope", 0.25);
  const double mean_slope = (node.real("lower_bound", 0.125) + node.real("upper_bound", 0.334)) / 2;
  if (kind == "gelu_tanh") return {ops::gelu_tanh(x)};
  if (kind.starts_with("gelu")) return {ops::gelu(x)};
  if (kind == "elu") return {ops::elu(x, slope)};
  if (kind == "selu") return {ops::elu(x, 1.6732632423543772) * 1.0507009873554805};
  if (kind == "prelu") return {prelu(x, node.input(1))};
  return {ops::leaky_relu(x, ops::scalar_like(x, kind == "rrelu" ? mean_slope : slope))};
}

Values hard_sigmoid(NodeReader& node) {
  return {ops::hard_sigmoid(node.input(0), node.real("alpha", 0.2), node.real("beta", 0.5))};
}

Values clip(NodeReader& node) {
  const Value x = node.input(0);
  const Value low = ops::scalar_like(x, node.real("a_min"));
  return {ops::clip(x, low, ops::scalar_like(x, node.real("a_max")))};
}

Values dropout(NodeReader& node) {
  const bool always = node.choice("mode", {"training", "always"}) == "always";
  require(node.real("p", 0.5) == 0 || !always,
          "mode \"always\" drops at random, even in inference");
  node.ignore({"axes"});
  return {node.stored(0)};
}

Value tempered(NodeReader& node, Value x) {
  require(is_float(x.dtype()), "a softmax takes floats, not {}", x.type());
  const double temperature = node.real("temperature", 1);
  return temperature == 1 ? x : x * (1 / temperature);
}

/// Which elements of `x` come before their row's length. A length beyond the row takes all of it.
Value within(Value x, Value lengths, int64_t axis) {
  axis = ops::checked_axis(axis, x.rank());
  require(is_integer(lengths.dtype()), "the lengths must be integers, not {}", lengths.type());
  Dims rows = x.shape();
  rows.erase(rows.begin() + axis);
  if (!rows.empty()) lengths = ops::unsqueeze(ops::conform(lengths, rows, "the lengths"), {axis});
  // Narrow positions take fewer instructions for each vector of scores.
  const DType type = size_of(lengths.dtype()) <= 4 ? DType::I32 : DType::I64;
  const Value positions = ops::cast(ops::coordinate(x, axis), type);
  return ops::less(positions, ops::cast(lengths, type));
}

enum class Form : uint8_t { Max, Min, Log };

template <Form form>
Values softmax(NodeReader& node) {
  const Value given = node.stored(0);
  const DType type = node.dtype("dtype").value_or(given.dtype());
  const Value wide = type == DType::F64 ? ops::cast(given, type) : ops::upcast(given);
  const Value x = tempered(node, form == Form::Min ? -wide : wide);
  const int64_t axis = node.integer("axis", -1);
  if (node.flag("use_length")) {
    require(form == Form::Max, "use_length is supported only for softmax");
    return {ops::cast(ops::masked_softmax(x, within(x, node.stored(1), axis), axis), type)};
  }
  return {
      ops::cast(form == Form::Log ? ops::log_softmax(x, {axis}) : ops::softmax(x, {axis}), type)};
}

template <Form form>
Values masked_softmax(NodeReader& node) {
  const Value x = tempered(node, node.input(0));
  const Value visible = ops::broadcast_to(ops::cast(node.stored(1), DType::Bool), x.shape());
  const int64_t axis = node.integer("axis", -1);
  node.ignore({"normalize"});  // Whether the maximum is subtracted first, which is always safe.
  if (form == Form::Max) return {ops::masked_softmax(x, visible, axis)};
  const Value never = ops::scalar_like(x, -std::numeric_limits<double>::infinity());
  return {ops::select(visible, ops::log_softmax(ops::select(visible, x, never), {axis}), never)};
}

Values softmax_output(NodeReader& node) {
  node.ignore(
      {"grad_scale", "ignore_label", "normalization", "out_grad", "smooth_alpha", "use_ignore"});
  const Value x = node.input(0);
  const bool keeps_shape = node.flag("preserve_shape");
  if (node.flag("multi_output")) return {ops::softmax(x, {1})};
  if (keeps_shape) return {ops::softmax(x, {-1})};
  return {ops::reshape(ops::softmax(ops::flatten(x, 1), {1}), x.shape())};
}

Values softmax_activation(NodeReader& node) {
  const bool by_channel = node.choice("mode", {"instance", "channel"}) == "channel";
  return {ops::softmax(node.input(0), {by_channel ? 1 : -1})};
}

/// In inference, a loss passes its prediction on.
Values loss(NodeReader& node) {
  node.ignore({"grad_scale", "margin", "normalization", "regularization_coefficient", "use_linear",
               "valid_thresh"});
  return {node.stored(0)};
}

Values logistic_loss(NodeReader& node) {
  node.ignore({"grad_scale"});
  return {ops::sigmoid(node.input(0))};
}

}  // namespace

const OperatorTable activation_operators{
    {"Activation", activation},
    {"Dropout", dropout},
    {"LeakyReLU", leaky_relu},
    {"LinearRegressionOutput MAERegressionOutput MakeLoss SVMOutput make_loss", loss},
    {"LogisticRegressionOutput", logistic_loss},
    {"SoftmaxActivation", softmax_activation},
    {"SoftmaxOutput Softmax", softmax_output},
    {"clip", clip},
    {"hard_sigmoid", hard_sigmoid},
    {"log_softmax", softmax<Form::Log>},
    {"masked_log_softmax", masked_softmax<Form::Log>},
    {"masked_softmax", masked_softmax<Form::Max>},
    {"relu _npx_relu", unary<ops::relu>},
    {"sigmoid _npx_sigmoid", unary<ops::sigmoid>},
    {"softmax", softmax<Form::Max>},
    {"softmin", softmax<Form::Min>},
    {"softsign", unary<ops::softsign>},
};

}  // namespace trivet::mxnet
