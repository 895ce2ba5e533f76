#include "ops/math/determinant.h"

#include "ops/control/control.h"
#include "ops/math/math.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// Geometry's matrices are no larger, and without a loop the model does not need the VM.
constexpr int64_t max_unrolled = 4;

/// Clears column `step` below the diagonal. `state` is the matrices, and the product of their
/// pivots so far. Rows above `step` are done with, and are left to hold anything.
Values eliminate(const Values& state, const Dim& step) {
  Value x = state[0];
  const Value rows = coordinate(x, -2);
  const Value top = dim_like(rows, step);
  const Value magnitudes = select(less(rows, top), scalar_like(x, -1), abs(narrow(x, -1, step, 1)));
  const Value best = arg_extreme(Op::Max, magnitudes, -2);
  const Value swapped = select(equal(rows, top), best, select(equal(rows, best), top, rows));
  x = gather_elements(x, broadcast_to(swapped, x.shape()), -2);
  const Value column = narrow(x, -1, step, 1);
  const Value pivot = narrow(column, -2, step, 1);
  const Value zero = scalar_like(x, 0);
  const Value factors = select(equal(pivot, zero), zero, column / pivot);
  return {x - factors * narrow(x, -2, step, 1), state[1] * select(equal(best, top), pivot, -pivot)};
}

}  // namespace

Value determinant(Value x) {
  require(x.rank() >= 2 && is_float(x.dtype()), "{} is not a matrix of floats", x.type());
  const Dims batch = part(x.shape(), 0, -2);
  const Dim size = x.dim(-1);
  Values state{conform(x, join(batch, {size, size}), "the matrix"),
               broadcast_to(scalar_like(x, 1), join(batch, {1, 1}))};
  if (size.is_constant() && size.value() <= max_unrolled) {
    for (int64_t step = 0; step < size.value(); ++step) state = eliminate(state, step);
  } else {
    state = loop(x.graph(), size, state, [](Region&, const Dim& step, const Values& before) {
      return Iteration{eliminate(before, step)};
    });
  }
  return reshape(state[1], batch);
}

}  // namespace trivet::ops
