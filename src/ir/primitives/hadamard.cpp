#include "ir/primitives/hadamard.h"

#include "ir/expr/shape.h"

namespace trivet {
namespace {

/// What `count` elements from `first` on give to the one at `index`, as butterflies add them up.
Expr transformed(const Call& call, const Dims& index, const Dim& first, int64_t count) {
  if (count == 1) {
    return expr::apply(Op::Mul,
                       {call.load(0, join(part(index, 0, -1), {first})), call.load(1, {first})});
  }
  const int64_t half = count / 2;
  const Expr sign = expr::cast(expr::dim(1 - index.back() / half % 2 * 2), DType::F32);
  const Expr high = expr::apply(Op::Mul, {sign, transformed(call, index, first + half, half)});
  return expr::apply(Op::Add, {transformed(call, index, first, half), high});
}

Definition define_hadamard(const Call& call) {
  call.expect_operands(2);
  const TensorType& x = call.operands[0];
  require(x.dtype == DType::F32 && !x.shape.empty() && x.shape.back() % hadamard_size == 0 &&
              call.operands[1] == TensorType{DType::F32, {x.shape.back()}},
          "{} and {} are not rows of blocks of {}, and their factors", x, call.operands[1],
          hadamard_size);
  const Dims index = variables(x.shape);
  return {x, index,
          transformed(call, index, index.back() / hadamard_size * hadamard_size, hadamard_size)};
}

}  // namespace

const Primitive prim::hadamard{"hadamard", define_hadamard};

}  // namespace trivet
