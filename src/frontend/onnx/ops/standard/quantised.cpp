// Quantisation, and products of quantised tensors.
#include "ops/quant/quantised.h"

#include "frontend/onnx/ops/standard/families.h"
#include "frontend/onnx/ops/standard/windows.h"
#include "frontend/onnx/tensors.h"
#include "ops/nn/layers.h"
#include "ops/quant/gguf.h"
#include "ops/quant/packed_codes.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

// A parameter is a scale or a zero point. In these functions, one that is left out stays null.

bool is_single(Value parameter) { return parameter.rank() <= 1 && product(parameter.shape()) == 1; }

Value per_tensor(Value parameter) {
  if (!parameter) return {};
  return parameter.rank() == 0
             ? parameter
             : ops::reshape(ops::conform(parameter, {1}, "a scale or zero point"), {});
}

/// A parameter of a product's operand, which may differ along any axis but the depth.
Value across_depth(Value parameter, Value operand, int64_t depth_axis) {
  if (!parameter || is_single(parameter)) return per_tensor(parameter);
  require(operand.rank() >= 2, "a vector takes a single scale and zero point");
  if (parameter.rank() == 1) parameter = ops::unsqueeze(parameter, {depth_axis});
  Dims shape = operand.shape();
  shape.end()[depth_axis] = 1;
  return ops::broadcast_to(parameter, shape);
}

/// A parameter of QuantizeLinear or DequantizeLinear, shaped to broadcast to `x`.
Value read_parameter(NodeReader& node, size_t index, Value x) {
  const int64_t given_axis = node.integer("axis").value_or(1);
  const int64_t block = node.integer("block_size").value_or(0);
  require(block >= 0, "block_size is {}", block);
  const Value parameter = node.optional_input(index);
  if (!parameter || is_single(parameter)) return per_tensor(parameter);
  const int64_t axis = ops::checked_axis(given_axis, x.rank());
  const Dim& length = x.dim(axis);
  if (block == 0) {
    // A symbolic length may turn out to be 1.
    const bool open = parameter.rank() == 1 && !parameter.dim(0).is_constant();
    return ops::reshape(open ? ops::broadcast_to(parameter, {length})
                             : ops::conform(parameter, {length}, "a scale or zero point"),
                        join({length}, Dims(x.rank() - 1 - axis, 1)));
  }
  Dims shape = x.shape();
  shape[axis] = ceil_div(length, block);
  const Value blocks = ops::conform(parameter, shape, "a scale or zero point");
  const Dims stretched = join(join(part(shape, 0, axis + 1), {block}), part(shape, axis + 1));
  shape[axis] = shape[axis] * block;
  const Value repeated = ops::broadcast_to(ops::unsqueeze(blocks, {axis + 1}), stretched);
  return ops::narrow(ops::reshape(repeated, shape), axis, 0, length);
}

/// An attribute that names an element type, or is 0 for `otherwise`.
DType read_type(NodeReader& node, std::string_view name, DType otherwise) {
  const int64_t code = node.integer(name).value_or(0);
  return code == 0 ? otherwise : to_dtype(code);
}

DType read_real_type(NodeReader& node, DType otherwise) {
  const DType type = read_type(node, "output_dtype", otherwise);
  require(is_float(type), "the result must hold floats, not {}", type);
  return type;
}

Values quantize_linear(NodeReader& node) {
  node.keep_halves();
  node.ignore("saturate");  // It bears only on float8.
  const Value x = node.input(0);
  const DType precision = read_type(node, "precision", node.input(1).dtype());
  const DType real = is_float(precision) ? precision : DType::F64;
  const Value zero = read_parameter(node, 2, x);
  const DType type = read_type(node, "output_dtype", zero ? zero.dtype() : DType::U8);
  require(is_integer(type) && (!zero || zero.dtype() == type),
          "the result must have the zero point's integer type, not {}", type);
  const Value steps = ops::cast(x, real) / ops::cast(read_parameter(node, 1, x), real);
  return {ops::quantise(ops::upcast(steps), zero, type)};
}

Values dequantize_linear(NodeReader& node) {
  node.keep_halves();
  const Value x = node.input(0);
  const DType type = read_real_type(node, node.input(1).dtype());
  const Value steps = ops::centred({x, read_parameter(node, 2, x)}, compute_type(type));
  return {ops::cast(steps * ops::cast(read_parameter(node, 1, x), steps.dtype()), type)};
}

Values dynamic_quantize_linear(NodeReader& node) {
  const auto [result, scale] = ops::quantise_to_fit(node.input(0));
  return {result.integers, scale, result.zero};
}

Value multiply(Value a, Value a_zero, Value b, Value b_zero) {
  return ops::integer_matmul({a, across_depth(a_zero, a, -1)}, {b, across_depth(b_zero, b, -2)});
}

Value convolve(NodeReader& node, Value x, Value x_zero, Value weights, Value weights_zero) {
  require(!weights_zero || weights_zero.rank() <= 1, "the weights' zero point is not a vector");
  return ops::integer_convolution({x, per_tensor(x_zero)}, {weights, weights_zero},
                                  read_conv_window(node, x, weights),
                                  node.integer("group").value_or(1));
}

/// The result of a QLinear operator, from integer sums whose unit is `scale`.
Value requantise(NodeReader& node, Value sums, Value scale) {
  const Value factor = scale / per_tensor(node.input(6));
  const Value zero = per_tensor(node.input(7));
  const Value steps = ops::cast(sums, factor.dtype()) * ops::broadcast_to(factor, sums.shape());
  return ops::quantise(steps, zero, zero.dtype());
}

Values matmul_integer(NodeReader& node) {
  return {multiply(node.input(0), node.optional_input(2), node.input(1), node.optional_input(3))};
}

Values qlinear_matmul(NodeReader& node) {
  const Value a = node.input(0);
  const Value b = node.input(3);
  const Value sums = multiply(a, node.input(2), b, node.input(5));
  Value scale = across_depth(node.input(1), a, -1) * across_depth(node.input(4), b, -2);
  // The product has no axis for an operand that is a vector.
  if (scale.rank() > sums.rank()) scale = ops::squeeze(scale, {a.rank() == 1 ? -2 : -1});
  return {requantise(node, sums, scale)};
}

Values conv_integer(NodeReader& node) {
  return {
      convolve(node, node.input(0), node.optional_input(2), node.input(1), node.optional_input(3))};
}

Values qlinear_conv(NodeReader& node) {
  const Value sums = convolve(node, node.input(0), node.input(2), node.input(3), node.input(5));
  const Value scale = ops::broadcast_to(per_tensor(node.input(1)) * node.input(4), {sums.dim(1)});
  return {
      requantise(node, ops::add_bias(sums, node.optional_input(8)), ops::per_channel(scale, sums))};
}

ops::Packing read_packing(NodeReader& node) {
  const std::optional<int64_t> bits = node.integer("bits");
  const std::optional<int64_t> radix = node.integer("radix");
  const std::optional<int64_t> group = node.integer("group_size");
  require(bits ? !radix && !group : radix && group,
          "it needs either bits, or radix and group_size");
  if (!bits) return {required(radix, "radix"), required(group, "group_size")};
  require(*bits >= 1 && *bits <= 8, "bits must be from 1 to 8, not {}", *bits);
  return {int64_t{1} << *bits, 1};
}

Values pack(NodeReader& node) {
  return {ops::pack_codes(node.input(0), node.integer("axis").value_or(-1), read_packing(node),
                          read_type(node, "output_type", DType::U8))};
}

Values unpack(NodeReader& node) {
  const Dims count = node.sizes(1, "count", ops::Sign::NotNegative);
  require(count.size() == 1, "count must be one number, but is {}", count);
  return {ops::unpack_codes(node.input(0), node.integer("axis").value_or(-1), read_packing(node),
                            count[0])};
}

Values dequantize_packed(NodeReader& node) {
  constexpr std::string_view family = "gguf:";
  const std::string_view format = required(node.text("format"), "format");
  require(format.starts_with(family), "format {} is not supported", quote(format));
  const Value y = ops::decode_gguf(node.input(0), format.substr(family.size()),
                                   to_dims(required(node.integers("shape"), "shape")));
  return {ops::cast(y, read_real_type(node, DType::F32))};
}

}  // namespace

const OperatorTable quantised_operators{
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear},
    {"DequantizePacked", {dequantize_packed, "No iq1, iq2 or iq3 formats."}},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", matmul_integer},
    {"Pack", pack},
    {"QLinearConv", qlinear_conv},
    {"QLinearMatMul", qlinear_matmul},
    {"QuantizeLinear", quantize_linear},
    {"Unpack", unpack},
};

}  // namespace trivet::onnx
