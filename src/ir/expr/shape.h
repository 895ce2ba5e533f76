// Arithmetic on shapes, and on indices into them.
#pragma once

#include <optional>

#include "ir/expr/dim.h"

namespace trivet {

Dim product(const Dims& shape);

/// `dims[begin:end]`, where a negative position counts from the end.
Dims part(const Dims& dims, int64_t begin, int64_t end);
Dims part(const Dims& dims, int64_t begin);

Dims join(Dims first, const Dims& second);

/// Row-major.
Dims dense_strides(const Dims& shape);

/// The sum of `index[i] * strides[i]`.
Dim dot(const Dims& index, const Dims& strides);

/// The row-major index of element number `position`.
Dims unflatten(const Dim& position, const Dims& shape);

/// Conditions, none of which is negative if `index` lies within `shape`.
Dims inside(const Dims& index, const Dims& shape);

/// A new variable for each axis.
Dims variables(const Dims& shape);

/// Pairs each of `symbols` with its value.
Bindings pair_up(const Dims& symbols, const Dims& values);

/// The numbers, if all of `dims` are constants.
std::optional<std::vector<int64_t>> constants(const Dims& dims);

Dims to_dims(const std::vector<int64_t>& values);

/// The axes from `begin` up to `end`.
std::vector<int64_t> axis_range(int64_t begin, int64_t end);

/// `order[i]` is the position in `values` that becomes position i.
template <class T>
std::vector<T> permute(const std::vector<T>& values, const std::vector<int64_t>& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int64_t from : order) result.push_back(values[from]);
  return result;
}

std::vector<int64_t> inverse_order(const std::vector<int64_t>& order);

}  // namespace trivet
