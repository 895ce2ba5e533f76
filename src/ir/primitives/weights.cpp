#include "ir/primitives/weights.h"

#include "ir/expr/shape.h"

namespace trivet {

Expr load_upcast(const Call& call, int operand, const Dims& index) {
  const Expr stored = call.load(operand, index);
  return is_half(stored->dtype) ? expr::cast(stored, DType::F32) : stored;
}

Weights::Weights(const Call& call, const Dim& groups, const attr::Packing& packing)
    : call_(call), shape_(call.operands[1].shape), kr_(packing.kr.value_or(1)) {
  require(packing.columns || !packing.kr, "kr is for packed weights, which have columns");
  if (!packing.columns) return;
  const Dims& packed = call.operands[1].shape;
  const Dim columns = *packing.columns;
  require(packed.size() >= 4 && packed[0] == groups && kr_ >= 1 && proves_le(1, packed.back()) &&
              packed.back() % kr_ == 0 &&
              packed[1] == ceil_div(columns / groups, packed.back() / kr_),
          "{} is not a packing of {} columns", call.operands[1], columns);
  shape_ = join(part(packed, 2, -2), {packed.end()[-2] * kr_, columns});
  per_group_ = columns / groups;
  width_ = packed.back() / kr_;
}

Dims Weights::index(const Dims& k, const Dim& column) const {
  if (width_ == 0) return join(k, {column});
  const Dim within = column % per_group_;
  return join(join({column / per_group_, within / width_}, part(k, 0, -1)),
              {k.back() / kr_, within % width_ * kr_ + k.back() % kr_});
}

}  // namespace trivet
