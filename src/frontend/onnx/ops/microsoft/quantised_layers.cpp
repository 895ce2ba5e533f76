// Layers with 8-bit weights, as ONNX Runtime's quantiser and optimiser write them.
#include "frontend/onnx/ops/microsoft/families.h"
#include "frontend/onnx/ops/standard/quantised.h"
#include "ops/quant/quantised.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

Value checked_scale(Value scale) {
  require(scale.dtype() == DType::F32, "a scale must hold floats, but is {}", scale.type());
  return scale;
}

Value scaled(Value sums, Value a_scale, Value b_scale, Value bias) {
  const Value scale = checked_scale(a_scale) * checked_scale(b_scale);
  const Value y = ops::cast(sums, DType::F32) * ops::broadcast_to(scale, sums.shape());
  return bias ? y + ops::broadcast_to(bias, y.shape()) : y;
}

Values matmul_integer_to_float(NodeReader& node) {
  const Value sums = multiply_codes(node.input(0), per_tensor(node.optional_input(4)),
                                    node.input(1), node.optional_input(5));
  return {scaled(sums, node.input(2), node.input(3), node.optional_input(6))};
}

Values dynamic_quantize_matmul(NodeReader& node) {
  const Quantised a = ops::quantise_to_fit(node.input(0));
  const Value sums = multiply_codes(a.codes, a.zero, node.input(1), node.optional_input(3));
  return {scaled(sums, a.scale, node.input(2), node.optional_input(4))};
}

Values qgemm(NodeReader& node) {
  Value a = node.input(0);
  Value b = node.input(3);
  require(a.rank() == 2 && b.rank() == 2, "it multiplies matrices, not {} and {}", a.type(),
          b.type());
  if (node.flag("transA")) a = ops::transpose_matrix(a);
  if (node.flag("transB")) b = ops::transpose_matrix(b);
  Value sums = multiply_codes(a, per_tensor(node.optional_input(2)), b, node.optional_input(5));
  if (const Value bias = node.optional_input(6))
    sums = sums + ops::broadcast_to(bias, sums.shape());
  const Value a_scale = checked_scale(per_tensor(node.input(1))) * node.real("alpha").value_or(1);
  const Value y_scale = per_tensor(node.optional_input(7));
  const Value y_zero = per_tensor(node.optional_input(8));
  require(bool(y_scale) == bool(y_zero), "y_scale and y_zero_point must be given together");
  if (!y_scale) return {scaled(sums, a_scale, node.input(4), {})};
  require(is_integer(y_zero.dtype()), "y_zero_point must hold integers, but is {}", y_zero.type());
  const Value factor = a_scale * checked_scale(node.input(4)) / checked_scale(y_scale);
  return {
      ops::quantise(scaled(sums, ops::scalar_like(factor, 1), factor, {}), y_zero, y_zero.dtype())};
}

/// Input `index`, which is [directions, in, gates], as LSTM has it.
Value lstm_weights(NodeReader& node, size_t index, size_t scale_index) {
  const Value codes = node.input(index);
  require(codes.rank() == 3 && size_of(codes.dtype()) == 1,
          "W and R must be 8-bit integers with 3 axes, but one is {}", codes.type());
  const auto parameter = [&](Value x) {
    const Dims shape = x.rank() < 2 ? Dims{codes.dim(0)} : Dims{codes.dim(0), codes.dim(2)};
    return ops::reshape(ops::conform(x, shape, "a scale or zero point"),
                        {codes.dim(0), 1, product(part(shape, 1))});
  };
  const Value zero = parameter(node.input(scale_index + 1));
  require(zero.dtype() == codes.dtype(), "the zero point's element type differs from that of {}",
          codes.type());
  const Value scale = parameter(checked_scale(node.input(scale_index)));
  return ops::transpose_matrix(ops::dequantise({codes, zero, scale}));
}

/// The operator does not say how the activations are rounded, so they are not.
Items dynamic_quantize_lstm(NodeReader& node) {
  node.restate(1, lstm_weights(node, 1, 8));
  node.restate(2, lstm_weights(node, 2, 10));
  return all_operators().at("").at("LSTM").build(node);
}

}  // namespace

const OperatorTable quantised_layer_operators{
    {"DynamicQuantizeLSTM", {dynamic_quantize_lstm, "Its activations stay in float."}},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
    {"MatMulIntegerToFloat", matmul_integer_to_float},
    {"QGemm", qgemm},
};

}  // namespace trivet::onnx
