#include "ir/primitives/block_matmul.h"

#include "ir/primitives/quantised.h"
#include "support/dtype.h"

namespace trivet {
namespace {

Expr word(int64_t value) { return expr::constant(make_integer(DType::U32, value)); }
Expr real(double value) { return expr::constant(make_scalar(DType::F32, value)); }
Expr as_real(const Expr& x) { return expr::cast(x, DType::F32); }

/// One of the weights that an operand holds.
class Weight {
 public:
  Weight(const Call& call, int operand, const BlockFormat& format, const Dim& column, const Dim& k)
      : call_(call),
        operand_(operand),
        format_(format),
        layout_(format),
        group_{column / BlockLayout::width, k / layout_.group},
        column_(column % BlockLayout::width),
        k_(k % layout_.group) {}

  Expr value() const {
    const Expr steps = format_.codebook ? looked_up(code(), *format_.codebook) : code();
    const Expr x =
        dequantised(steps, zero(), scaled(layout_.scales, layout_.multipliers, 0), false);
    Expr y = format_.rounded ? as_real(expr::cast(x, layout_.scales.type)) : x;
    if (!layout_.minima) return y;
    return expr::apply(Op::Add, {y, scaled(layout_.minima, layout_.minimum_multipliers, 4)});
  }

 private:
  /// The group's bits from that byte on, less the lowest `skipped`.
  Expr bits_from(const Dim& byte, const Dim& skipped = 0) const {
    const Expr shift = expr::cast(expr::dim(byte % 4 * 8 + skipped), DType::U32);
    return expr::apply(Op::ShiftRight, {call_.load(operand_, join(group_, {byte / 4})), shift});
  }

  Expr parameter(const BlockLayout::Parameter& which) const {
    const Expr bits = bits_from(which.at(k_, column_));
    return expr::bitcast(expr::cast(bits, unsigned_of_size(size_of(which.type))), which.type);
  }

  /// Where multipliers share a byte, this one's is `nibble` bits up.
  Expr scaled(const BlockLayout::Parameter& which, const BlockLayout::Parameter& multipliers,
              int nibble) const {
    Expr x = as_real(parameter(which));
    if (!multipliers) return x;
    const Expr factor =
        format_.nibbles
            ? expr::apply(Op::And, {bits_from(multipliers.at(k_, column_), nibble), word(15)})
            : parameter(multipliers);
    return expr::apply(Op::Mul, {x, as_real(factor)});
  }

  Expr zero() const {
    if (format_.zero_bits != 4)
      return layout_.zeros ? parameter(layout_.zeros) : word(format_.zero);
    return expr::apply(Op::And, {bits_from(layout_.zeros.at(k_, column_)), word(15)});
  }

  Expr code() const {
    const Dim step = k_ % BlockLayout::run / BlockLayout::step;
    Expr sum = word(0);
    for (const BlockLayout::Plane& plane : layout_.planes) {
      const Dim byte = layout_.run_at(k_) + plane.at(step, column_) + k_ % BlockLayout::step;
      const Expr own =
          expr::apply(Op::And, {bits_from(byte, plane.shift(step)), word((1 << plane.bits) - 1)});
      sum = expr::apply(Op::Or, {sum, expr::apply(Op::ShiftLeft, {own, word(plane.place)})});
    }
    return sum;
  }

  static Expr looked_up(const Expr& code, const Integers& codebook) {
    const auto entry = [&](size_t i) { return real(static_cast<double>(codebook[i])); };
    const Dim count = std::ssize(codebook);
    const Dim known = Dim::variable(count);
    Expr found = entry(0);
    for (int64_t i = 1; i < std::ssize(codebook); ++i) {
      const Expr is_it = expr::apply(Op::Equal, {expr::dim(known), expr::dim(i)});
      found = expr::apply(Op::Select, {is_it, entry(i), found});
    }
    return expr::lookup(known, count, expr::cast(code, DType::I64), found);
  }

  const Call& call_;
  int operand_;
  const BlockFormat& format_;
  BlockLayout layout_;
  Dims group_;
  Dim column_;  ///< Within the panel.
  Dim k_;       ///< Within the group.
};

void check_packed(const TensorType& packed, const BlockFormat& format, int64_t columns,
                  int64_t depth) {
  require(std::min(columns, depth) >= 1 && std::max(columns, depth) <= max_dim,
          "it cannot have {} columns of {} weights", columns, depth);
  const TensorType wanted{DType::U32, to_dims(BlockLayout(format).shape(columns, depth))};
  require(packed == wanted, "the weights are {}, and not {}", packed, wanted);
}

void check_rows(const TensorType& rows, size_t least_rank, int64_t block) {
  require(rows.dtype == DType::F32 && rows.shape.size() >= least_rank,
          "{} does not have rows of float32", rows);
  require(block >= 1 && block <= max_dim, "a block cannot have {} elements", block);
}

/// The element `k` of a `row` of the first operand.
Expr rounded_element(const Call& call, const Dims& row, const Dim& k, int64_t block) {
  const Dim& length = call.operands[0].shape.back();
  const Dim other = Dim::variable(block);
  const Expr neighbour = call.load(0, join(row, {min(k / block * block + other, length - 1)}));
  const Expr largest = expr::reduce(Op::Max, {other}, {block}, expr::apply(Op::Abs, {neighbour}));
  const Expr step = expr::apply(Op::Mul, {largest, real(1.0 / 127)});
  return expr::given(expr::apply(Op::Max, {step, real(least_scale)}), [&](const Expr& scale) {
    const Expr inverse = expr::apply(Op::Div, {real(1), scale});
    const Expr steps = expr::apply(Op::Mul, {call.load(0, join(row, {k})), inverse});
    return expr::apply(Op::Mul, {expr::apply(Op::Round, {steps}), scale});
  });
}

Definition define_unpack_blocks(const Call& call) {
  call.expect_operands(1);
  const auto& [format, columns, depth] = call.attributes.as<attr::UnpackBlocks>();
  check_packed(call.operands[0], format, columns, depth);
  const Dims shape{columns, depth};
  const Dims index = variables(shape);
  return {{DType::F32, shape}, index, Weight(call, 0, format, index[0], index[1]).value()};
}

Definition define_round_blocks(const Call& call) {
  call.expect_operands(1);
  const int64_t block = call.attributes.as<attr::RoundBlocks>().block;
  check_rows(call.operands[0], 1, block);
  const Dims index = variables(call.operands[0].shape);
  return {call.operands[0], index, rounded_element(call, part(index, 0, -1), index.back(), block)};
}

Definition define_block_matmul(const Call& call) {
  call.expect_operands(2);
  const auto& [format, columns, row_block] = call.attributes.as<attr::BlockMatmul>();
  const TensorType& rows = call.operands[0];
  check_rows(rows, 2, row_block.value_or(1));
  const Dim& depth = rows.shape.back();
  require(depth.is_constant() && depth % BlockLayout(format).group == 0,
          "the rows of {} are not whole groups", rows);
  check_packed(call.operands[1], format, columns, depth.value());
  const Dims shape = join(part(rows.shape, 0, -1), {columns});
  const Dims index = variables(shape);
  const Dims row = part(index, 0, -1);
  const Dim k = Dim::variable(depth);
  const Expr x =
      row_block ? rounded_element(call, row, k, *row_block) : call.load(0, join(row, {k}));
  const Expr term = expr::apply(Op::Mul, {x, Weight(call, 1, format, index.back(), k).value()});
  return {{DType::F32, shape}, index, expr::reduce(Op::Add, {k}, {depth}, term)};
}

Fields followed_by(Fields first, const Fields& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

}  // namespace

Fields attr::UnpackBlocks::fields() {
  return followed_by({{"columns", &columns}, {"depth", &depth}}, format.fields());
}

Fields attr::BlockMatmul::fields() {
  return followed_by({{"columns", &columns}, {"row_block", &row_block}}, format.fields());
}

const Primitive prim::unpack_blocks{"unpack_blocks", define_unpack_blocks, attr::UnpackBlocks{}};
const Primitive prim::round_blocks{"round_blocks", define_round_blocks, attr::RoundBlocks{}};
const Primitive prim::block_matmul{"block_matmul", define_block_matmul, attr::BlockMatmul{},
                                   GroupKind::Gemm};

Value ops::round_blocks(Value x, int64_t block) {
  return x.graph().add(prim::round_blocks, {x}, attr::RoundBlocks{block});
}

}  // namespace trivet
