#include "passes/canonicalize/fold_pads.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "ir/reference/known.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

/// Whether `fill` is what the window of `node` takes its own padding to be.
bool is_neutral(const Node& node, Value fill) {
  const std::optional<Tensor> known = ops::known_value(fill);
  if (!known || !is_float(fill.dtype())) return false;
  const double neutral = identity(node.definition->body->op, fill.dtype()).real;
  return read_element(*known, 0).real == neutral;
}

/// Whether `amounts` only add to an image, and only along its spatial axes.
bool widens_space(const Dims& amounts) {
  return amounts.front() == 0 && amounts.back() == 0 &&
         std::ranges::all_of(amounts, [](const Dim& amount) { return proves_le(0, amount); });
}

Value fold_pad(Graph& out, const Node& node, Values operands) {
  if (!has_window(node)) return {};
  // The pad of a channels-first input is still before its transpose.
  const bool transposed = operands[0]->is(prim::transpose);
  const Value pad = transposed ? operands[0]->operands[0] : operands[0];
  if (!pad->is(prim::pad) || !is_neutral(node, pad->operands[1])) return {};
  const ops::Axes order =
      transposed ? operands[0]->as<attr::Transpose>().order : axis_range(0, pad.rank());
  const Dims before = permute(pad->as<attr::Pad>().before, order);
  const Dims after = permute(pad->as<attr::Pad>().after, order);
  if (!widens_space(before) || !widens_space(after)) return {};
  Window window = Window::of(node);
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    window.before[axis] = window.before[axis] + before[axis + 1];
    window.after[axis] = window.after[axis] + after[axis + 1];
  }
  operands[0] = ops::transpose(pad->operands[0], order);
  return out.add(*node.primitive, operands, window.in(node));
}

}  // namespace

Graph fold_pads(const Graph& graph) { return rewrite(graph, fold_pad); }

}  // namespace trivet
