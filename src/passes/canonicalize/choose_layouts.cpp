#include "passes/canonicalize/choose_layouts.h"

#include <algorithm>
#include <set>

#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "ir/primitives/ordering.h"

namespace trivet {
namespace {

/// Whether the node is a gather that picks along one axis, and leaves the others in place.
bool picks_along_one_axis(const Node& node) {
  if (!node.is(prim::gather) || node.operands.size() != 2) return false;
  const ops::Axes axes = node.as<attr::Axes>().axes;
  for (int64_t axis = 0; axis < std::ssize(axes); ++axis) {
    if (axes[axis] != axis && axes[axis] != -1) return false;
  }
  return node.operands[0].rank() == node.operands[1].rank();
}

/// Whether the node treats all axes alike, so that permuting its attributes permutes its result.
bool commutes_with_transpose(const Node& node) {
  return node.role == Role::Elementwise || node.role == Role::Reduction ||
         node.is(prim::broadcast) || node.is(prim::slice) || node.is(prim::pad) ||
         node.is(prim::concat) || picks_along_one_axis(node);
}

/// The attributes for operands that have not yet been transposed by `order`.
Attributes untransposed(const Node& node, const ops::Axes& order) {
  const auto back = [&](const Dims& dims) { return permute(dims, inverse_order(order)); };
  if (node.is(prim::broadcast)) return attr::Shape{back(node.as<attr::Shape>().shape)};
  if (node.is(prim::concat)) return attr::Concat{order[node.as<attr::Concat>().axis]};
  if (const auto* pad = node.attributes.find<attr::Pad>())
    return attr::Pad{back(pad->before), back(pad->after)};
  if (const auto* slice = node.attributes.find<attr::Slice>())
    return attr::Slice{back(slice->starts), back(slice->steps), back(slice->shape)};
  if (node.role == Role::Elementwise) return node.attributes;
  ops::Axes axes = node.as<attr::Axes>().axes;
  for (int64_t& axis : axes) axis = axis == -1 ? -1 : order[axis];
  if (node.is(prim::gather)) return attr::Axes{permute(axes, inverse_order(order))};
  std::ranges::sort(axes);
  return attr::Axes{axes};
}

/// Neighbouring axes of a reshape's operand, and the axes of its result that have their elements.
struct Run {
  ops::Axes from;
  ops::Axes to;
};

/// The shortest run that starts at these axes.
std::optional<Run> next_run(const Dims& from, const Dims& to, int64_t i, int64_t j) {
  const auto run = [&](int64_t m, int64_t n) -> std::optional<Run> {
    const bool fits = i + m <= std::ssize(from) && j + n <= std::ssize(to) &&
                      product(part(from, i, i + m)) == product(part(to, j, j + n));
    if (!fits) return std::nullopt;
    return Run{axis_range(i, i + m), axis_range(j, j + n)};
  };
  std::optional<Run> found = run(1, 1);
  for (int64_t length = 1; !found && length <= std::ssize(from) + std::ssize(to); ++length) {
    for (int64_t m = 0; !found && m <= length; ++m) found = run(m, length - m);
  }
  return found;
}

/// The runs of a reshape of `transposed`, in the order that they had before that transpose.
std::vector<Run> untransposed_runs(Value transposed, const Dims& shape) {
  const ops::Axes order = transposed->as<attr::Transpose>().order;
  std::multimap<int64_t, Run> by_place;
  int64_t place = 0;  // A new axis of 1 stays behind the run before it.
  for (int64_t i = 0, j = 0; i < transposed.rank() || j < std::ssize(shape);) {
    std::optional<Run> run = next_run(transposed.shape(), shape, i, j);
    if (!run) return {};
    i += std::ssize(run->from);
    j += std::ssize(run->to);
    run->from = permute(order, run->from);
    if (!run->from.empty()) place = std::ranges::min(run->from);
    by_place.emplace(place, *run);
  }
  std::vector<Run> runs;
  for (const auto& [_, run] : by_place) runs.push_back(run);
  return runs;
}

class TransposeSinker {
 public:
  Value operator()(Graph& out, const Node& node, const Values& operands) {
    if (node.role == Role::Anchor && !node.is(prim::matmul) && !is_ordering(node))
      return image(out.copy(node, operands));
    if (continues_image(node, operands)) return image(out.copy(node, operands));
    if (node.is(prim::transpose) && is_transposed_image(operands[0])) {
      return ops::transpose(
          operands[0]->operands[0],
          permute(operands[0]->as<attr::Transpose>().order, node.as<attr::Transpose>().order));
    }
    if (node.is(prim::reshape) && is_transposed_image(operands[0]))
      return reshape_first(operands[0], node.as<attr::Shape>().shape);
    if (!commutes_with_transpose(node)) return {};
    const auto found = std::ranges::find_if(operands, [&](Value operand) {
      return is_transposed_image(operand) && operand.rank() == Value(&node).rank();
    });
    if (found == operands.end()) return {};
    const ops::Axes order = (*found)->as<attr::Transpose>().order;
    Values moved;
    for (const Value operand : operands) {
      moved.push_back(operand.rank() == 0 ? operand
                                          : ops::transpose(operand, inverse_order(order)));
    }
    const Value result = out.add(*node.primitive, moved, untransposed(node, order));
    return ops::transpose(image(result), order);
  }

 private:
  bool is_transposed_image(Value x) const {
    return x->is(prim::transpose) && images_.contains(x->operands[0]->id);
  }

  /// Splits and merges the axes of the image itself, as a shuffle of channels needs.
  Value reshape_first(Value transposed, const Dims& shape) {
    Run all;
    for (const Run& run : untransposed_runs(transposed, shape)) {
      all.from.insert(all.from.end(), run.from.begin(), run.from.end());
      all.to.insert(all.to.end(), run.to.begin(), run.to.end());
    }
    if (std::ranges::is_sorted(all.to)) return {};
    const Value x = ops::transpose(transposed->operands[0], all.from);
    return ops::transpose(image(ops::reshape(x, permute(shape, all.to))), inverse_order(all.to));
  }

  /// Whether a composite is still at work on an image, with its channels last.
  bool continues_image(const Node& node, const Values& operands) const {
    if (operands.empty() || !images_.contains(operands[0]->id) || node.is(prim::matmul))
      return false;
    return !node.is(prim::transpose) ||
           node.as<attr::Transpose>().order.back() == operands[0].rank() - 1;
  }

  Value image(Value x) {
    images_.insert(x->id);
    return x;
  }

  std::set<size_t> images_;  ///< Nodes of the new graph that are channels-last.
};

}  // namespace

Graph choose_layouts(const Graph& graph) { return rewrite(graph, TransposeSinker()); }

}  // namespace trivet
