#include "ir/primitives/ordered_matmul.h"

#include "ir/expr/shape.h"
#include "ir/primitives/weights.h"

namespace trivet {
namespace {

Definition define_ordered_matmul(const Call& call) {
  call.expect_operands(3);
  const auto& [packing, streak] = call.attributes.as<attr::OrderedMatmul>();
  require(packing.columns && packing.kr && streak >= 1, "it needs columns, kr and a streak");
  const Weights weights(call, 1, packing);
  const int64_t kr = *packing.kr;
  const TensorType& rows = call.operands[0];
  const TensorType& packed = call.operands[1];
  require(rows.dtype == DType::U8 && rows.shape.size() >= 2 && rows.shape.back() % kr == 0 &&
              packed.dtype == DType::I8 && packed.shape.size() == 4 &&
              packed.shape[2] % streak == 0,
          "{} cannot be multiplied by {} in streaks of {}", rows, packed, streak);
  require(call.operands[2] == TensorType{DType::I16, part(packed.shape, 1, 3)},
          "{} is not an order for {}", call.operands[2], packed);
  const Dims shape = join(part(rows.shape, 0, -1), {*packing.columns});
  const Dims index = variables(shape);
  const Dim& depth = weights.shape()[0];
  const Dim k = Dim::variable(depth);
  const Dim steps = rows.shape.back() / kr;
  const Dim step = Dim::variable(steps);
  const Expr code =
      expr::lookup(step, steps, call.load(2, {index.back() / (packed.shape[3] / kr), k / kr}),
                   call.load(0, join(part(index, 0, -1), {step * kr + k % kr})));
  const Expr term = expr::apply(Op::Mul, {expr::cast(code, DType::I32),
                                          expr::cast(weights.load({k}, index.back()), DType::I32)});
  return {{DType::I32, shape}, index, expr::reduce(Op::Add, {k}, {depth}, term)};
}

}  // namespace

const Primitive prim::ordered_matmul{"ordered_matmul", define_ordered_matmul, attr::OrderedMatmul{},
                                     GroupKind::Gemm};

}  // namespace trivet
