// The operators of ONNX Runtime's QOperator format. Each decodes its inputs, does what the standard
// operator does, and rounds the result to codes again.
#include "frontend/onnx/ops/microsoft/families.h"
#include "frontend/onnx/ops/standard/quantised.h"
#include "ir/primitives/quantised.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

const Operator& standard(std::string_view name) { return all_operators().at("").at(name); }

Value scale_at(NodeReader& node, size_t index) {
  const Value scale = per_tensor(node.input(index));
  require(scale.dtype() == DType::F32, "a scale must hold floats, but is {}", scale.type());
  return scale;
}

DType code_type(NodeReader& node, size_t index) {
  const Value codes = node.input(index);
  require(codes.dtype() == DType::I8 || codes.dtype() == DType::U8,
          "{} does not hold 8-bit integers", codes.type());
  return codes.dtype();
}

/// Input `index`, whose scale and zero point follow it.
Value decoded(NodeReader& node, size_t index) {
  code_type(node, index);
  const Value scale = scale_at(node, index + 1);
  return ops::dequantise({node.input(index), per_tensor(node.optional_input(index + 2)), scale});
}

/// By the scale that is input `index`, and the zero point after it.
Value encoded(NodeReader& node, Value y, size_t index, DType type) {
  const Value zero = per_tensor(node.optional_input(index + 1));
  require(!zero || zero.dtype() == type, "the result's zero point must hold {}", type);
  return ops::quantise(y / scale_at(node, index), zero, type);
}

/// Has the standard operator of this name work on `x`, whose channels are last if the node says so.
Value as_standard(NodeReader& node, std::string_view name, Value x, bool is_channels_last) {
  node.restate(0, is_channels_last ? ops::channels_first(x) : x);
  const Value y = standard(name).build(node).front().tensor();
  return is_channels_last ? ops::channels_last(y) : y;
}

Values of_one_input(NodeReader& node, const std::function<Value(Value)>& compute) {
  const DType type = code_type(node, 0);
  return {encoded(node, compute(decoded(node, 0)), 3, type)};
}

Values like_standard(NodeReader& node, std::string_view name, bool is_channels_last = false) {
  return of_one_input(node, [&](Value x) { return as_standard(node, name, x, is_channels_last); });
}

Values average_pool(NodeReader& node) {
  return like_standard(node, "AveragePool", node.flag("channels_last"));
}

Values global_average_pool(NodeReader& node) {
  return like_standard(node, "GlobalAveragePool", node.flag("channels_last"));
}

Values leaky_relu(NodeReader& node) { return like_standard(node, "LeakyRelu"); }
Values sigmoid(NodeReader& node) { return of_one_input(node, ops::sigmoid); }

Values softmax(NodeReader& node) {
  const bool has_one_axis = required(node.integer("opset"), "opset") >= 13;
  return of_one_input(node, [&](Value x) {
    const int64_t first =
        ops::checked_axis(node.integer("axis").value_or(has_one_axis ? -1 : 1), x.rank());
    return ops::softmax(x, axis_range(first, has_one_axis ? first + 1 : x.rank()));
  });
}

Values reduce_mean(NodeReader& node) {
  return of_one_input(node, [&](Value x) {
    Integers axes = required(node.integers("axes"), "axes");
    if (axes.empty()) axes = axis_range(0, x.rank());
    const Value y = ops::mean(x, axes);
    return node.integer("keepdims").value_or(1) != 0 ? y : ops::squeeze(y, axes);
  });
}

template <Op op>
Values arithmetic(NodeReader& node) {
  const Value a = decoded(node, 0);
  return {encoded(node, ops::apply(op, {a, decoded(node, 3)}), 6, code_type(node, 0))};
}

Values where(NodeReader& node) {
  const Value x = decoded(node, 1);
  return {encoded(node, ops::select(node.input(0), x, decoded(node, 4)), 7, code_type(node, 1))};
}

Values concat(NodeReader& node) {
  require(node.input_count() >= 5 && node.input_count() % 3 == 2,
          "it takes a scale and a zero point, and then three inputs for each part");
  Values parts;
  for (int64_t i = 2; i < node.input_count(); i += 3) parts.push_back(decoded(node, i));
  const Value y = ops::concat(parts, required(node.integer("axis"), "axis"));
  return {encoded(node, y, 0, code_type(node, 2))};
}

Values conv(NodeReader& node) {
  return {as_standard(node, "QLinearConv", node.input(0), node.flag("channels_last"))};
}

Values max_pool(NodeReader& node) { return {as_standard(node, "MaxPool", node.input(0), true)}; }
Items quantize_linear(NodeReader& node) { return standard("QuantizeLinear").build(node); }
Items dequantize_linear(NodeReader& node) { return standard("DequantizeLinear").build(node); }

}  // namespace

const OperatorTable qlinear_operators{
    {"DequantizeLinear", dequantize_linear},
    {"NhwcMaxPool", max_pool},
    {"QLinearAdd", arithmetic<Op::Add>},
    {"QLinearAveragePool", average_pool},
    {"QLinearConcat", concat},
    {"QLinearConv", conv},
    {"QLinearGlobalAveragePool", global_average_pool},
    {"QLinearLeakyRelu", leaky_relu},
    {"QLinearMul", arithmetic<Op::Mul>},
    {"QLinearReduceMean", reduce_mean},
    {"QLinearSigmoid", sigmoid},
    {"QLinearSoftmax", softmax},
    {"QLinearWhere", where},
    {"QuantizeLinear", quantize_linear},
};

}  // namespace trivet::onnx
