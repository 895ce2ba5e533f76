// Weights and tables of 2, 4 or 8 bits, with a scale for each block.
#include <bit>

#include "frontend/onnx/ops/microsoft/families.h"
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/quantised.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

/// No real block comes near this, and a far larger one could overflow a size.
constexpr int64_t max_block = 1 << 20;

/// The `accuracy_level` that lets the rows be rounded to int8, in the weights' blocks.
constexpr int64_t int8_accuracy = 4;

int64_t read_bits(NodeReader& node) {
  const int64_t bits = node.integer("bits").value_or(4);
  require(bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8, not {}", bits);
  return bits;
}

int64_t checked_block(int64_t block) {
  require(block >= 16 && block <= max_block && std::has_single_bit(static_cast<uint64_t>(block)),
          "block_size must be a power of two from 16 to {}, not {}", max_block, block);
  return block;
}

Value checked_scales(Value scales) {
  require(compute_type(scales.dtype()) == DType::F32, "the scales must hold floats, but are {}",
          scales.type());
  return scales;
}

Value middle_code(Value codes, int64_t bits) { return ops::scalar_like(codes, 1 << (bits - 1)); }

/// The first `count` codes in each row of `bytes`.
Value unpacked(Value bytes, int64_t bits, const Dim& count) {
  return ops::narrow(ops::unpack_bits(bytes, bits), -1, 0, count);
}

class NBits {
 public:
  explicit NBits(NodeReader& node)
      : node_(node),
        depth_(required(node.integer("K"), "K")),
        columns_(required(node.integer("N"), "N")),
        bits_(read_bits(node)),
        block_(checked_block(required(node.integer("block_size"), "block_size"))) {
    require(std::min(depth_, columns_) >= 1 && std::max(depth_, columns_) <= max_dim,
            "K and N must be positive, but are {} and {}", depth_, columns_);
    require(node.integer("weight_prepacked").value_or(0) == 0,
            "weights that are prepacked for a GPU are not supported");
    blocks_ = ceil_div(Dim(depth_), block_);
  }

  Value convert() {
    const Value given = node_.input(0);
    require(given.rank() >= 1 && compute_type(given.dtype()) == DType::F32,
            "A must hold floats and have an axis, but is {}", given.type());
    Value a = ops::conform(ops::upcast(given), join(part(given.shape(), 0, -1), {depth_}), "A");
    const int64_t level = node_.integer("accuracy_level").value_or(0);
    require(level >= 0 && level <= int8_accuracy, "accuracy_level must be 0 to 4, not {}", level);
    const Quantised weights = read_weights();
    // Rounding gains nothing unless the centred weights fit int8.
    const bool are_bytes = bits_ < 8 ? is_integer(weights.zero.dtype()) : !node_.optional_input(3);
    if (level == int8_accuracy && are_bytes && weights.blocks[1] == block_)
      a = ops::round_blocks(a, block_);
    Value y = ops::matmul(a, ops::transpose_matrix(ops::dequantise(weights)));
    if (const Value bias = node_.optional_input(5))
      y = y + ops::conform(ops::upcast(bias), {columns_}, "the bias");
    return ops::cast(y, given.dtype());
  }

 private:
  /// A row for each column of the result. Older files give them all as one vector.
  Value by_column(Value x, const Dim& length, const std::string& what) const {
    const Dims shape{columns_, length};
    return ops::reshape(ops::conform(x, x.rank() == 1 ? Dims{product(shape)} : shape, what), shape);
  }

  Value read_zeros(Value codes) const {
    const Value zeros = node_.optional_input(3);
    if (!zeros) return middle_code(codes, bits_);
    if (is_float(zeros.dtype())) return by_column(zeros, blocks_, "zero_points");
    require(zeros.dtype() == DType::U8, "zero_points must be uint8 or floats, but is {}",
            zeros.type());
    return unpacked(by_column(zeros, ceil_div(blocks_ * bits_, 8), "zero_points"), bits_, blocks_);
  }

  /// As [N, K].
  Quantised read_weights() const {
    const Value packed = node_.input(1);
    require(packed.dtype() == DType::U8, "B must be uint8, but is {}", packed.type());
    const int64_t block_bytes = block_ * bits_ / 8;
    const Value bytes = ops::conform(packed, {columns_, blocks_, block_bytes}, "B");
    const Value codes =
        unpacked(ops::reshape(bytes, {columns_, blocks_ * block_bytes}), bits_, depth_);
    const Value scales = by_column(checked_scales(node_.input(2)), blocks_, "scales");
    Quantised weights{codes, read_zeros(codes), scales, {1, block_}};
    const Value groups = node_.optional_input(4);
    if (!groups) return weights;
    require(groups.rank() == 1, "g_idx must be a vector, but is {}", groups.type());
    const auto of_each_step = [&](Value x) {
      return x.rank() == 0 ? x : ops::take(x, ops::narrow(groups, 0, 0, depth_), 1);
    };
    return {codes, of_each_step(weights.zero), of_each_step(scales), {1, 1}};
  }

  NodeReader& node_;
  int64_t depth_;
  int64_t columns_;
  int64_t bits_;
  int64_t block_;
  Dim blocks_;
};

Values matmul_nbits(NodeReader& node) {
  node.keep_halves();
  return {NBits(node).convert()};
}

/// The table is of ONNX's 4-bit types, or else of bytes that hold several codes each.
Quantised read_table(NodeReader& node) {
  const Item data = node.item(0);
  const int64_t given_bits = read_bits(node);
  const bool is_bytes = data.kind != Item::Kind::Codes;
  require(is_bytes ? data.codes().dtype() == DType::U8 && data.codes().rank() >= 1
                   : data.bits == given_bits,
          "data must be uint8, or of a 4-bit type if bits is 4");
  const int64_t bits = is_bytes ? given_bits : 8;
  Quantised table{ops::unpack_bits(data.codes(), bits)};
  const int64_t axis =
      ops::checked_axis(node.integer("quantize_axis").value_or(1), table.codes.rank());
  table.blocks.assign(table.codes.rank(), 1);
  table.blocks[axis] = checked_block(node.integer("block_size").value_or(128));
  Dims shape = table.codes.shape();
  shape[axis] = ceil_div(shape[axis], table.blocks[axis]);
  table.scale = ops::conform(checked_scales(node.input(2)), shape, "scales");
  const Item zeros = node.item(3);
  if (zeros.kind == Item::Kind::Nothing) {
    if (is_bytes) table.zero = middle_code(table.codes, bits);
    return table;
  }
  require(zeros.bits == data.bits && zeros.codes().dtype() == table.codes.dtype(),
          "zero_points must have the element type of data");
  const Dims stored = join(part(shape, 0, -1), {ceil_div(shape.back() * bits, 8)});
  table.zero = unpacked(ops::conform(zeros.codes(), stored, "zero_points"), bits, shape.back());
  return table;
}

/// Unlike Gather, it gives zeros for an index that is out of range.
Values gather_block_quantized(NodeReader& node) {
  node.keep_halves();
  const Quantised table = read_table(node);
  const int64_t axis =
      ops::checked_axis(node.integer("gather_axis").value_or(0), table.codes.rank());
  const Value given = node.input(1);
  require(is_signed(given.dtype()), "the indices must be int32 or int64, but are {}", given.type());
  const Value indices = ops::cast(given, DType::I64);
  const Value length = ops::dim_like(indices, table.codes.dim(axis));
  const Value is_inside =
      ops::apply(Op::And, {ops::less(indices, length), ops::less(-length - 1, indices)});
  const Value safe = ops::select(is_inside, indices, ops::scalar_like(indices, 0));
  const Value rows = ops::take(ops::dequantise(table), safe, axis);
  const Dims by_row = join(indices.shape(), Dims(table.codes.rank() - 1 - axis, 1));
  const Value y = ops::select(ops::reshape(is_inside, by_row), rows, ops::scalar_like(rows, 0));
  return {ops::cast(y, table.scale.dtype())};
}

}  // namespace

const OperatorTable block_quantised_operators{
    {"GatherBlockQuantized", {gather_block_quantized, "No float8 or float4 tables."}},
    {"MatMulNBits", {matmul_nbits, "No prepacked or empty weights."}},
};

}  // namespace trivet::onnx
