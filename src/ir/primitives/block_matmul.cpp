#include "ir/primitives/block_matmul.h"

#include "ir/primitives/quantised.h"
#include "ir/primitives/weights.h"

namespace trivet {
namespace {

Expr load_code(const Weights& bytes, const attr::BlockMatmul& form, const Dim& k,
               const Dim& column) {
  if (form.bits == 8) return bytes.load({k}, column);
  const int64_t kr = form.packing.kr.value_or(1);
  const Expr byte = bytes.load({k / (2 * kr) * kr + k % kr}, column);
  const Expr shift = expr::cast(expr::dim(k / kr % 2 * 4), DType::U8);
  return expr::apply(Op::And, {expr::apply(Op::ShiftRight, {byte, shift}),
                               expr::constant(make_integer(DType::U8, 15))});
}

Expr load_weight(const Call& call, const Weights& bytes, const Dim& k, const Dim& column) {
  const auto& form = call.attributes.as<attr::BlockMatmul>();
  const Dims& packed = call.operands[1].shape;
  const Dim width = packed.back() / form.packing.kr.value_or(1);
  const Dims full{1, packed[1], ceil_div(call.operands[0].shape.back(), form.block), width};
  const auto parameter = [&](int operand) {
    const Dims& shape = call.operands[operand].shape;
    const auto fits = [](const Dim& size, const Dim& whole) { return size == 1 || size == whole; };
    require(std::ranges::equal(shape, full, fits), "{} does not broadcast to {}",
            call.operands[operand], full);
    return call.load(operand, block_index(shape, column / width, k / form.block, column % width));
  };
  return dequantised(load_code(bytes, form, k, column), parameter(block_operand::zeros),
                     parameter(block_operand::scales), form.rounded);
}

Expr load_row(const Call& call, const Dims& row, const Dim& k) {
  const TensorType& rows = call.operands[0];
  Expr element = call.load(0, join(row, {k}));
  if (rows.dtype == DType::F32) return element;
  const int64_t block = call.attributes.as<attr::BlockMatmul>().block;
  const TensorType& scales = call.operands[block_operand::row_scales];
  require(is_integer(rows.dtype) && rows.shape.back() % block == 0 &&
              scales == TensorType{DType::F32,
                                   join(part(rows.shape, 0, -1), {rows.shape.back() / block})},
          "{} are not the scales of {} in blocks of {}", scales, rows, block);
  return dequantised(element, expr::constant(make_integer(rows.dtype, zero_of_rows(rows.dtype))),
                     call.load(block_operand::row_scales, join(row, {k / block})), false);
}

Definition define_block_matmul(const Call& call) {
  call.expect_operands(!call.operands.empty() && call.operands[0].dtype == DType::F32 ? 4 : 5);
  const TensorType& rows = call.operands[0];
  const auto& form = call.attributes.as<attr::BlockMatmul>();
  require(form.packing.columns && (form.bits == 4 || form.bits == 8) && form.block >= 1,
          "it needs columns, a block, and 4 or 8 bits");
  const TensorType& scales = call.operands[block_operand::scales];
  require(compute_type(scales.dtype) == DType::F32, "{} cannot be its scales", scales);
  const Weights bytes(call, 1, form.packing);
  require(rows.shape.size() >= 2 && bytes.shape().size() == 2 &&
              call.operands[1].dtype == DType::U8 &&
              rows.shape.back() * form.bits == bytes.shape()[0] * 8,
          "the shapes do not fit: {} times {}", rows, call.operands[1]);
  const Dims shape = join(part(rows.shape, 0, -1), {bytes.shape()[1]});
  const Dims index = variables(shape);
  const Dim k = Dim::variable(rows.shape.back());
  const Expr term = expr::apply(
      Op::Mul, {load_row(call, part(index, 0, -1), k), load_weight(call, bytes, k, index.back())});
  return {{DType::F32, shape}, index, expr::reduce(Op::Add, {k}, {rows.shape.back()}, term)};
}

}  // namespace

const Primitive prim::block_matmul{"block_matmul", define_block_matmul, attr::BlockMatmul{},
                                   GroupKind::Gemm};

Dims block_index(const Dims& shape, const Dim& panel, const Dim& block, const Dim& column) {
  return parameter_index(shape, {0, panel, block, column}, Integers(4, 1));
}

}  // namespace trivet
