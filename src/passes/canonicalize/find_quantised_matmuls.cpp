#include "passes/canonicalize/find_quantised_matmuls.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/reference/known.h"
#include "passes/analysis/patterns.h"
#include "passes/analysis/quantised_weights.h"

namespace trivet {
namespace {

Value stretched(Value parameter, const Quantised& x, DType type) {
  return ops::repeat_blocks(ops::cast(parameter, type), x.codes.shape(), x.blocks);
}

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

/// What `view` shows of `x`, if that can be said of its codes.
std::optional<Quantised> viewed(const Quantised& x, const Node& view) {
  const bool is_slice = view.is(prim::slice);
  Integers blocks = is_slice ? x.blocks : Integers(view.definition->index.size(), 1);
  const auto follow = [&](Value parameter) {
    return is_slice ? sliced(parameter, x, view) : moved(parameter, x, view, blocks);
  };
  const Value zero = follow(x.zero);
  const Value scale = x.scale ? follow(x.scale) : Value();
  if (!zero || (x.scale && !scale)) return std::nullopt;
  return Quantised{x.codes.graph().copy(view, {x.codes}), zero, scale, blocks, x.rounded};
}

/// Whether `node` casts the numbers that `x` stands for to a type that holds them.
bool keeps_values(const Node& node, const Quantised& x) {
  return x.rounded && (node.is(prim::cast(DType::F32)) || node.is(prim::cast(x.scale.dtype())));
}

bool is_bytes(const Quantised& x) { return size_of(x.codes.dtype()) == 1; }

Value exact_matmul(const Quantised& a, const Quantised& b) {
  const auto multiply = [&](const Dim& start, const Dim& length, DType type) {
    const auto part_of = [&](Quantised x, int64_t axis) {
      x.codes = ops::slice_axis(x.codes, x.codes.rank() + axis, start, 1, length);
      return centred(x, type);
    };
    const Value left = part_of(a, -1);
    return ops::matmul(left, part_of(b, -2));
  };
  return ops::exact_product(a.codes.dim(-1), ops::largest_centred(a) * ops::largest_centred(b),
                            multiply);
}

/// Whether its scale can wait until after a sum along `axis`, which is then one of small integers.
bool sums_integers(const Quantised& x, int64_t axis) {
  return x.scale && x.is_uniform_along(axis) && !x.rounded && is_integer(x.zero.dtype()) &&
         x.scale.dtype() == DType::F32 && std::ranges::count(x.blocks, 1) == std::ssize(x.blocks);
}

Value scaled_afterwards(const Node& matmul, const Quantised& a, const Quantised& b) {
  const auto steps = [](const Quantised& x) {
    return ops::cast(centred(x, DType::I16), DType::F32);
  };
  const Value rows = steps(a);
  const Value sums = rows.graph().copy(matmul, {rows, steps(b)});
  return sums * (a.scale * b.scale);
}

class Finder {
 public:
  explicit Finder(bool keeps_codes) : keeps_codes_(keeps_codes) {}

  Value operator()(Graph& out, const Node& node, const Values& operands) {
    if (node.is(prim::dequantise))
      return written_out(found_[node.id] = Quantised::of(node, operands), Value(&node).dtype());
    if (node.is(prim::matmul)) return multiply(out, node, operands);
    const Quantised* x = operands.empty() ? nullptr : find(node.operands[0]);
    if (x != nullptr && keeps_values(node, *x)) found_[node.id] = *x;
    if (x != nullptr && views_operand(node)) {
      if (const std::optional<Quantised> shown = viewed(*x, node)) found_[node.id] = *shown;
    }
    return {};
  }

 private:
  const Quantised* find(Value old) const {
    const auto found = found_.find(old->id);
    const bool is_known = found != found_.end() && is_bytes(found->second);
    return is_known ? &found->second : nullptr;
  }

  Value multiply(Graph& out, const Node& node, const Values& operands) const {
    const Quantised* a = find(node.operands[0]);
    const Quantised* b = find(node.operands[1]);
    // With a K of 1, a dequantise node could pass for an elementwise one.
    if (b == nullptr || b->codes.dim(-2) == 1) return {};
    if (!b->scale) {
      if (a == nullptr || !a->is_uniform_along(-1) || !b->is_uniform_along(-2)) return {};
      if (!keeps_codes_) return exact_matmul(*a, *b);
    } else if (!keeps_codes_) {
      return {};
    } else if (!QuantisedWeights::of(*b)) {
      const bool can_wait = a != nullptr && sums_integers(*a, -1) && sums_integers(*b, -2);
      return can_wait ? scaled_afterwards(node, *a, *b) : Value();
    }
    const bool takes_codes = a != nullptr && a->is_uniform_along(-1);
    const Value rows = takes_codes ? ops::dequantise(*a) : operands[0];
    return out.copy(node, {rows, ops::dequantise(*b)});
  }

  bool keeps_codes_;
  std::map<size_t, Quantised> found_;  ///< By the id of the old node, in terms of the new graph.
};

}  // namespace

Graph find_quantised_matmuls(const Graph& graph, bool keeps_codes) {
  return rewrite(graph, Finder(keeps_codes));
}

}  // namespace trivet
