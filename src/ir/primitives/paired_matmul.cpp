#include "ir/primitives/paired_matmul.h"

#include "ir/expr/shape.h"
#include "ir/primitives/weights.h"

namespace trivet {
namespace {

Definition define_paired_matmul(const Call& call) {
  call.expect_operands(3);
  const attr::Packing& packing = call.attributes.as<attr::PairedMatmul>().packing;
  require(packing.columns.has_value(), "it needs columns");
  const Weights weights(call, 1, packing);
  const TensorType& rows = call.operands[0];
  require(rows.dtype == DType::F32 && call.operands[1].dtype == DType::F32 &&
              rows.shape.size() >= 2 &&
              weights.shape() == Dims{rows.shape.back(), *packing.columns},
          "{} cannot be multiplied by {}", rows, call.operands[1]);
  require(call.operands[2] == TensorType{DType::F32, {*packing.columns + 1}},
          "{} does not have a term for each column, and a norm", call.operands[2]);
  const Dims shape = join(part(rows.shape, 0, -1), {*packing.columns});
  const Dims index = variables(shape);
  const Dim k = Dim::variable(rows.shape.back());
  const Expr term = expr::apply(
      Op::Mul, {call.load(0, join(part(index, 0, -1), {k})), weights.load({k}, index.back())});
  return {{DType::F32, shape}, index, expr::reduce(Op::Add, {k}, {rows.shape.back()}, term)};
}

}  // namespace

const Primitive prim::paired_matmul{"paired_matmul", define_paired_matmul, attr::PairedMatmul{},
                                    GroupKind::Gemm};

}  // namespace trivet
