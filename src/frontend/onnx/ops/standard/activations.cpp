// Activation functions.
#include "ops/nn/activations.h"

#include <limits>

#include "frontend/onnx/ops/standard/families.h"
#include "ops/math/math.h"

namespace trivet::onnx {
namespace {

double largest_finite(DType type) {
  switch (type) {
    case DType::F16: return 0x1.ffcp15;
    case DType::BF16: return 0x1.fep127;
    case DType::F32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

/// A bound that is left out is the largest finite value, so an infinity is clipped all the same.
Values clip(NodeReader& node) {
  const Value x = node.input(0);
  const auto bound = [&](size_t index, std::string_view name, double sign) {
    if (node.opset() >= 11) {
      if (const Value given = node.optional_input(index)) return given;
    } else if (const std::optional<double> given = node.real(name)) {
      return ops::scalar_like(x, *given);
    }
    const DType type = node.item(0).tensor().dtype();
    return is_float(type) ? ops::scalar_like(x, sign * largest_finite(type)) : Value();
  };
  const Value low = bound(1, "min", -1);
  return {ops::clip(x, low, bound(2, "max", 1))};
}

Values gelu(NodeReader& node) {
  const std::string_view form = node.text("approximate").value_or("none");
  require(form == "none" || form == "tanh", "approximate is {}, not \"none\" or \"tanh\"",
          quote(form));
  return {form == "tanh" ? ops::gelu_tanh(node.input(0)) : ops::gelu(node.input(0))};
}

Values hard_sigmoid(NodeReader& node) {
  return {ops::hard_sigmoid(node.input(0), node.real("alpha").value_or(0.2),
                            node.real("beta").value_or(0.5))};
}

Values leaky_relu(NodeReader& node) {
  const Value x = node.input(0);
  return {ops::leaky_relu(x, ops::scalar_like(x, node.real("alpha").value_or(0.01)))};
}

Values prelu(NodeReader& node) {
  const Value x = node.input(0);
  return {ops::leaky_relu(x, ops::broadcast_to(node.input(1), x.shape()))};
}

Values selu(NodeReader& node) {
  const Value unscaled =
      ops::elu(node.input(0), node.real("alpha").value_or(1.67326319217681884765625));
  return {unscaled * node.real("gamma").value_or(1.05070102214813232421875)};
}

Values shrink(NodeReader& node) {
  return {
      ops::shrink(node.input(0), node.real("lambd").value_or(0.5), node.real("bias").value_or(0))};
}

/// The row of an activation whose one attribute is `alpha`, which is 1 unless it is given.
template <Value (*activation)(Value, double)>
Values with_alpha(NodeReader& node) {
  return {activation(node.input(0), node.real("alpha").value_or(1))};
}

/// The first input's activation, times the second input.
template <Converter activation>
Values gated(NodeReader& node) {
  const Value gate = activation(node)[0];
  return {gate * ops::conform(node.input(1), gate.shape(), "the second input")};
}

/// Before opset 13 these ran over `axis` and all after it together.
template <Value (*normalise)(Value, const ops::Axes&)>
Values softmax(NodeReader& node) {
  const Value x = node.input(0);
  if (node.opset() >= 13) return {normalise(x, {node.integer("axis").value_or(-1)})};
  const int64_t first = ops::checked_axis(node.integer("axis").value_or(1), x.rank());
  return {normalise(x, axis_range(first, x.rank()))};
}

}  // namespace

const OperatorTable activation_operators{
    {"Celu", with_alpha<ops::celu>},
    {"Clip", clip},
    {"Elu", with_alpha<ops::elu>},
    {"GeGLU", gated<gelu>},
    {"Gelu", gelu},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", unary<ops::hard_swish>},
    {"LeakyRelu", leaky_relu},
    {"LogSoftmax", softmax<ops::log_softmax>},
    {"Mish", unary<ops::mish>},
    {"PRelu", prelu},
    {"Relu", unary<ops::relu>},
    {"Selu", selu},
    {"Shrink", shrink},
    {"Sigmoid", unary<ops::sigmoid>},
    {"Softmax", softmax<ops::softmax>},
    {"Softplus", unary<ops::softplus>},
    {"Softsign", unary<ops::softsign>},
    {"SwiGLU", gated<with_alpha<ops::swish>>},
    {"Swish", with_alpha<ops::swish>},
    {"ThresholdedRelu", with_alpha<ops::thresholded_relu>},
};

}  // namespace trivet::onnx
