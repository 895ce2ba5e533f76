// Reductions over whole axes.
#include <algorithm>

#include "ir/primitives/builder.h"

namespace trivet {
namespace {

Definition define_reduce(Op op, const Call& call) {
  call.expect_operands(1);
  const TensorType& x = call.operands[0];
  require(accepts(op, x.dtype), "{} is not defined on {}", op, x.dtype);
  const ops::Axes& axes = call.attributes.as<attr::Axes>().axes;
  Dims shape = x.shape;
  int64_t previous = -1;
  for (const int64_t axis : axes) {
    require(axis > previous && axis < std::ssize(shape), "{} are not distinct axes of {}, in order",
            to_text(to_dims(axes)), x);
    shape[axis] = 1;
    previous = axis;
  }
  const Dims index = variables(shape);
  const Dims extents = permute(x.shape, axes);
  const Dims along = variables(extents);
  Dims at = index;
  for (size_t i = 0; i < axes.size(); ++i) at[axes[i]] = along[i];
  return {{x.dtype, shape}, index, expr::reduce(op, along, extents, call.load(0, at))};
}

}  // namespace

const Primitive& prim::reduce(Op op) {
  static const std::map<Op, Primitive> all = [] {
    std::map<Op, Primitive> made;
    for (const Op each : {Op::Add, Op::Mul, Op::Min, Op::Max}) {
      made[each] = {"reduce_" + to_text(each), std::bind_front(define_reduce, each), attr::Axes{}};
    }
    return made;
  }();
  return all.at(op);
}

Value ops::reduce(Op op, Value x, const Axes& axes) {
  if (is_half(x.dtype())) return cast(reduce(op, upcast(x), axes), x.dtype());
  Axes sorted;
  for (const int64_t axis : axes) sorted.push_back(checked_axis(axis, x.rank()));
  std::ranges::sort(sorted);
  std::erase_if(sorted, [&](int64_t axis) { return x.dim(axis) == 1; });
  return sorted.empty() ? x : x.graph().add(prim::reduce(op), {x}, attr::Axes{sorted});
}

}  // namespace trivet
