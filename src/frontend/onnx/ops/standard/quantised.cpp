// Quantisation, and products of quantised tensors.
#include "ops/quant/quantised.h"

#include "frontend/onnx/ops/standard/families.h"
#include "frontend/onnx/ops/standard/quantised.h"
#include "frontend/onnx/ops/standard/windows.h"
#include "frontend/onnx/tensors.h"
#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/quant/gguf.h"
#include "ops/quant/packed_codes.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

bool is_single(Value parameter) { return parameter.rank() <= 1 && product(parameter.shape()) == 1; }

/// A parameter of a product's operand, which may differ along any axis but the depth.
Value across_depth(Value parameter, Value operand, int64_t depth_axis) {
  if (!parameter || is_single(parameter)) return per_tensor(parameter);
  require(operand.rank() >= 2, "a vector takes a single scale and zero point");
  if (parameter.rank() == 1) parameter = ops::unsqueeze(parameter, {depth_axis});
  Dims shape = operand.shape();
  shape.end()[depth_axis] = 1;
  return ops::broadcast_to(parameter, shape);
}

/// The parameters of QuantizeLinear or DequantizeLinear, shaped as `dequantise` takes them for `x`.
class Parameters {
 public:
  Parameters(NodeReader& node, Value x)
      : x_(x),
        axis_(node.integer("axis").value_or(1)),
        block_(node.integer("block_size").value_or(0)),
        blocks_(x.rank(), 1) {
    require(block_ >= 0 && block_ <= max_dim, "block_size is {}", block_);
    const Item given = node.item(2);
    scale = shaped(node.input(1));
    if (given.kind != Item::Kind::Nothing) zero = shaped(given.codes());
    zero_bits = given.bits;
  }

  const Integers& blocks() const { return blocks_; }
  /// One of the two, shaped to broadcast to `x`.
  Value repeated(Value parameter) const {
    return parameter && parameter.rank() == x_.rank()
               ? ops::repeat_blocks(parameter, x_.shape(), blocks_)
               : parameter;
  }

  Value scale;
  Value zero;
  int64_t zero_bits;

 private:
  Value shaped(Value parameter) {
    if (is_single(parameter)) return per_tensor(parameter);
    const int64_t axis = ops::checked_axis(axis_, x_.rank());
    const Dim& length = x_.dim(axis);
    if (block_ == 0) {
      // A symbolic length may turn out to be 1.
      const bool open = parameter.rank() == 1 && !parameter.dim(0).is_constant();
      return ops::reshape(open ? ops::broadcast_to(parameter, {length})
                               : ops::conform(parameter, {length}, "a scale or zero point"),
                          join({length}, Dims(x_.rank() - 1 - axis, 1)));
    }
    Dims shape = x_.shape();
    shape[axis] = ceil_div(length, block_);
    blocks_[axis] = block_;
    return ops::conform(parameter, shape, "a scale or zero point");
  }

  Value x_;
  int64_t axis_;
  int64_t block_;
  Integers blocks_;
};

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

/// Holds `codes` to the range of so many `bits`.
Value saturated(Value codes, int64_t bits) {
  if (bits == 8) return codes;
  const int least = is_signed(codes.dtype()) ? -(1 << (bits - 1)) : 0;
  return ops::minimum(ops::maximum(codes, ops::scalar_like(codes, least)),
                      ops::scalar_like(codes, least + (1 << bits) - 1));
}

Items quantize_linear(NodeReader& node) {
  node.keep_halves();
  node.ignore("saturate");  // It bears only on float8.
  const Value x = node.input(0);
  const Parameters given(node, x);
  const DType precision = read_type(node, "precision", given.scale.dtype());
  const DType real = is_float(precision) ? precision : DType::F64;
  const std::pair of_zero(given.zero ? given.zero.dtype() : DType::U8, given.zero_bits);
  const int64_t named = node.integer("output_dtype").value_or(0);
  const auto [type, bits] = named == 0 ? of_zero : to_code_type(named);
  require(is_integer(type) && (!given.zero || of_zero == std::pair(type, bits)),
          "the result must have the zero point's integer type, not {}", type);
  const Value steps = ops::cast(x, real) / ops::cast(given.repeated(given.scale), real);
  const Value codes = ops::quantise(ops::upcast(steps), given.repeated(given.zero), type);
  return {Item::of_codes(saturated(codes, bits), bits)};
}

Values dequantize_linear(NodeReader& node) {
  node.keep_halves();
  const Item x = node.item(0);
  const Parameters given(node, x.codes());
  const DType type = read_real_type(node, given.scale.dtype());
  require(!given.zero || (given.zero.dtype() == x.codes().dtype() && given.zero_bits == x.bits),
          "the zero point's element type differs from that of {}", x.codes().type());
  const bool has_its_type = compute_type(given.scale.dtype()) == compute_type(type);
  const Value scale = has_its_type ? given.scale : ops::cast(given.scale, compute_type(type));
  const bool is_rounded = is_half(type) && scale.dtype() == type;
  return {
      ops::cast(ops::dequantise({x.codes(), given.zero, scale, given.blocks(), is_rounded}), type)};
}

Values dynamic_quantize_linear(NodeReader& node) {
  const Quantised x = ops::quantise_to_fit(node.input(0));
  return {x.codes, x.scale, x.zero};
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
  return {
      multiply_codes(node.input(0), node.optional_input(2), node.input(1), node.optional_input(3))};
}

Values qlinear_matmul(NodeReader& node) {
  const Value a = node.input(0);
  const Value b = node.input(3);
  const Value sums = multiply_codes(a, node.input(2), b, node.input(5));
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

Value per_tensor(Value parameter) {
  if (!parameter) return {};
  return parameter.rank() == 0
             ? parameter
             : ops::reshape(ops::conform(parameter, {1}, "a scale or zero point"), {});
}

Value multiply_codes(Value a, Value a_zero, Value b, Value b_zero) {
  return ops::integer_matmul({a, across_depth(a_zero, a, -1)}, {b, across_depth(b_zero, b, -2)});
}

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
