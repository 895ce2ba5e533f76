#include "ir/expr/shape.h"

namespace trivet {

Dim product(const Dims& shape) {
  Dim total = 1;
  for (const Dim& size : shape) total = total * size;
  return total;
}

Dims part(const Dims& dims, int64_t begin, int64_t end) {
  const auto at = [&](int64_t i) { return (i < 0 ? dims.end() : dims.begin()) + i; };
  return {at(begin), at(end)};
}

Dims part(const Dims& dims, int64_t begin) { return part(dims, begin, std::ssize(dims)); }

Dims join(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Dims dense_strides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (int64_t i = std::ssize(shape) - 2; i >= 0; --i) strides[i] = strides[i + 1] * shape[i + 1];
  return strides;
}

Dim dot(const Dims& index, const Dims& strides) {
  Dim sum;
  for (size_t i = 0; i < index.size(); ++i) sum = sum + index[i] * strides[i];
  return recombine(sum);
}

Dims unflatten(const Dim& position, const Dims& shape) {
  Dims index(shape.size());
  Dim rest = position;
  for (int64_t i = std::ssize(shape) - 1; i >= 0; --i) {
    if (shape[i] == 1) continue;
    // The outermost axis needs no remainder, and leaving it out keeps the index linear.
    if (product(part(shape, 0, i)) == 1) {
      index[i] = rest;
      break;
    }
    index[i] = rest % shape[i];
    rest = rest / shape[i];
  }
  return index;
}

Dims inside(const Dims& index, const Dims& shape) {
  Dims conditions;
  for (size_t i = 0; i < index.size(); ++i) {
    conditions.insert(conditions.end(), {index[i], shape[i] - 1 - index[i]});
  }
  return conditions;
}

Dims variables(const Dims& shape) {
  Dims index;
  for (const Dim& size : shape) index.push_back(Dim::variable(size));
  return index;
}

Bindings pair_up(const Dims& symbols, const Dims& values) {
  Bindings bindings;
  for (size_t i = 0; i < symbols.size(); ++i) bindings.emplace_back(symbols[i], values[i]);
  return bindings;
}

std::optional<std::vector<int64_t>> constants(const Dims& dims) {
  std::vector<int64_t> values;
  for (const Dim& d : dims) {
    if (!d.is_constant()) return std::nullopt;
    values.push_back(d.value());
  }
  return values;
}

Dims to_dims(const std::vector<int64_t>& values) { return {values.begin(), values.end()}; }

std::vector<int64_t> axis_range(int64_t begin, int64_t end) {
  std::vector<int64_t> axes;
  for (int64_t axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

std::vector<int64_t> inverse_order(const std::vector<int64_t>& order) {
  std::vector<int64_t> inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

}  // namespace trivet
