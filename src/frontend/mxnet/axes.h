// Small changes of shape that operators of several families need.
#pragma once

#include "ops/math/math.h"

namespace trivet::mxnet {

/// The other axes keep their order.
inline Value move_axis(Value x, int64_t from, int64_t to) {
  from = ops::checked_axis(from, x.rank());
  ops::Axes order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + ops::checked_axis(to, x.rank()), from);
  return ops::transpose(x, order);
}

/// Outside NumPy mode, there are no tensors of rank 0.
inline Value at_least_a_vector(Value x) { return x.rank() == 0 ? ops::reshape(x, {1}) : x; }

/// A vector, shaped to broadcast along `axis` of `x`.
inline Value along(Value vector, Value x, int64_t axis) {
  return ops::reshape(vector, join(vector.shape(), Dims(x.rank() - 1 - axis, 1)));
}

}  // namespace trivet::mxnet
