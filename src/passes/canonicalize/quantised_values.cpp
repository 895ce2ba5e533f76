#include "passes/canonicalize/quantised_values.h"

#include <algorithm>

#include "ir/reference/known.h"

namespace trivet {
namespace {

Value stretched(Value parameter, const Quantised& x, DType type) {
  return ops::repeat_blocks(ops::cast(parameter, type), x.codes.shape(), x.blocks);
}

/// The parameters for a slice of the codes, unless it cuts across their blocks.
Value sliced(Value parameter, const Quantised& x, const Node& slice) {
  const auto& [starts, steps, shape] = slice.as<attr::Slice>();
  for (int64_t axis = 0; axis < parameter.rank(); ++axis) {
    const bool is_whole = starts[axis] == 0 && steps[axis] == 1 && shape[axis] == x.codes.dim(axis);
    if (is_whole || parameter.dim(axis) == 1) continue;
    if (x.blocks[axis] != 1) return {};
    parameter = ops::slice_axis(parameter, axis, starts[axis], steps[axis], shape[axis]);
  }
  return parameter;
}

/// The same for any other view, if it keeps each axis that they vary along. `blocks` gets theirs.
Value moved(Value parameter, const Quantised& x, const Node& view, Integers& blocks) {
  const Definition& definition = *view.definition;
  Dims shape(definition.index.size(), 1);
  Dims varying;
  ops::Axes places;
  for (int64_t axis = 0; axis < parameter.rank(); ++axis) {
    if (parameter.dim(axis) == 1) continue;
    const auto found = std::ranges::find(definition.index, definition.body->dims[axis]);
    const int64_t place = found - definition.index.begin();
    if (found == definition.index.end() || definition.type.shape[place] != x.codes.dim(axis))
      return {};
    shape[place] = parameter.dim(axis);
    blocks[place] = x.blocks[axis];
    varying.push_back(parameter.dim(axis));
    places.push_back(place);
  }
  ops::Axes order = axis_range(0, std::ssize(places));
  std::ranges::sort(order, {}, [&](int64_t i) { return places[i]; });
  if (std::ranges::is_sorted(order)) return ops::reshape(parameter, shape);
  return ops::reshape(ops::transpose(ops::reshape(parameter, varying), order), shape);
}

/// The same for a reshape that splits or merges the axes that they vary along. They are repeated
/// over all the axes that take part.
Value reshaped(Value parameter, const Dims& from, const Dims& to) {
  Dims before;
  Dims after;
  for (int64_t i = 0, j = 0; i < std::ssize(from) || j < std::ssize(to);) {
    int64_t m = std::min<int64_t>(i + 1, std::ssize(from));
    int64_t n = std::min<int64_t>(j + 1, std::ssize(to));
    const auto excess = [&] { return product(part(from, i, m)) - product(part(to, j, n)); };
    while (excess() != 0) ++(excess().value() < 0 ? m : n);
    const bool varies = product(part(parameter.shape(), i, m)) != 1;
    before = join(before, varies ? part(from, i, m) : Dims(m - i, 1));
    after = join(after, varies ? part(to, j, n) : Dims(n - j, 1));
    i = m;
    j = n;
  }
  return ops::reshape(ops::broadcast_to(parameter, before), after);
}

bool is_static_reshape(const Quantised& x, const Node& view) {
  const Dims& shape = view.definition->type.shape;
  return view.is(prim::reshape) && constants(join(x.codes.shape(), shape)) && product(shape) != 0 &&
         x.blocks == Integers(x.blocks.size(), 1);
}

}  // namespace

Value centred(const Quantised& x, DType type) {
  const Value wide = ops::cast(x.codes, type);
  return ops::is_all_zero(x.zero) ? wide : wide - stretched(x.zero, x, type);
}

Value written_out(const Quantised& x, DType type) {
  const Value steps = centred(x, type);
  if (!x.scale) return steps;
  const Value real = steps * stretched(x.scale, x, type);
  return x.rounded ? ops::upcast(ops::cast(real, x.scale.dtype())) : real;
}

std::optional<Quantised> viewed(const Quantised& x, const Node& view) {
  const bool is_slice = view.is(prim::slice);
  Integers blocks = is_slice ? x.blocks : Integers(view.definition->index.size(), 1);
  const auto follow = [&](Value parameter) {
    if (is_slice) return sliced(parameter, x, view);
    const Value kept = moved(parameter, x, view, blocks);
    if (kept || !is_static_reshape(x, view)) return kept;
    return reshaped(parameter, x.codes.shape(), view.definition->type.shape);
  };
  const Value zero = follow(x.zero);
  const Value scale = x.scale ? follow(x.scale) : Value();
  if (!zero || (x.scale && !scale)) return std::nullopt;
  return Quantised{x.codes.graph().copy(view, {x.codes}), zero, scale, blocks, x.rounded};
}

}  // namespace trivet
