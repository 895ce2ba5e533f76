#include "passes/canonicalize/undo_lowering.h"

#include "ir/graph/rewrite.h"
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/ordered_matmul.h"
#include "ir/primitives/ordering.h"
#include "ir/primitives/quantised.h"
#include "ir/primitives/widening_conv.h"

namespace trivet {
namespace {

Value unpack(Value packed, const attr::Packing& packing) {
  if (!packing.columns) return packed;
  const int64_t kr = packing.kr.value_or(1);
  const Dim& groups = packed.dim(0);
  const Dim& panels = packed.dim(1);
  const Dim steps = product(part(packed.shape(), 2, -1));
  const Dim width = packed.dim(-1) / kr;
  const Value rows =
      ops::transpose(ops::reshape(packed, {groups, panels, steps, width, kr}), {2, 4, 0, 1, 3});
  const Value padded = ops::reshape(rows, {steps * kr, groups, panels * width});
  return ops::reshape(ops::slice_axis(padded, 2, 0, 1, Dim(*packing.columns) / groups),
                      join(part(packed.shape(), 2, -2), {packed.dim(-2) * kr, *packing.columns}));
}

/// They follow the transformed ones.
Value plain_weights(Value weights, const Window& window) {
  const Dim taps = product(window.size);
  return ops::reshape(ops::slice_axis(weights, 0, weights.dim(0) - taps, 1, taps),
                      join(window.size, part(weights.shape(), 1)));
}

/// The weights of the narrow groups lie on the diagonal of each joined one.
Value split_groups(Value weights, int64_t groups, int64_t joined) {
  const Dims window = part(weights.shape(), 0, -2);
  const Dim in = weights.dim(-2) / joined;
  const Dim out = weights.dim(-1) / groups / joined;
  const Value blocks =
      ops::transpose(ops::reshape(weights, {product(window), joined, in, groups, joined, out}),
                     {0, 2, 3, 1, 4, 5});
  const Value pairs = ops::reshape(blocks, {product(window), in, groups, joined * joined, out});
  return ops::reshape(ops::slice_axis(pairs, 3, 0, joined + 1, joined),
                      join(window, {in, weights.dim(-1)}));
}

Value undo_blocks(const attr::BlockMatmul& form, Value rows, Value packed) {
  const attr::UnpackBlocks table{form.format, form.columns, rows.dim(-1).value()};
  if (form.row_block) rows = ops::round_blocks(rows, *form.row_block);
  return ops::matmul(
      rows, ops::transpose(rows.graph().add(prim::unpack_blocks, {packed}, table), {1, 0}));
}

/// The panels of an `ordered_matmul`, with each step back in its place.
Value in_plain_order(Value panels, Value order, const Dim& steps) {
  const Value places = ops::reshape(order, {1, order.dim(0), order.dim(1), 1});
  const Value zeros =
      ops::broadcast_to(ops::scalar_like(panels, 0), {1, panels.dim(1), steps, panels.dim(3)});
  return ops::scatter(zeros, ops::broadcast_to(places, panels.shape()), panels, 2, Op::Add);
}

/// The padding's code is taken as the image's zero, and its share of the sums is added again.
Value undo_widening_conv(const attr::Conv& conv, const Values& operands) {
  const Value x = operands[0];
  const int64_t kr = conv.packing.kr.value_or(1);
  const Dim channels = x.dim(-1) / conv.groups;
  const Runs runs(conv.window, channels, kr);
  const Dim count = product(runs.shape);
  const Value panels = operands.size() == 4
                           ? in_plain_order(operands[1], operands[3], count * runs.padded / kr)
                           : operands[1];
  Value matrix = unpack(panels, conv.packing);
  if (conv.winograd) {
    const Dims by_step{channels / kr, product(conv.window.size), kr * matrix.dim(1)};
    matrix = ops::reshape(ops::transpose(ops::reshape(matrix, by_step), {1, 0, 2}), matrix.shape());
  }
  const Value by_run = ops::reshape(matrix, {count, runs.padded, matrix.dim(1)});
  const Value weights =
      ops::dequantise({ops::reshape(ops::slice_axis(by_run, 1, 0, 1, runs.length),
                                    join(conv.window.size, {channels, matrix.dim(1)}))});
  const Value zero = ops::reshape(operands[2], join({x.dim(0)}, Dims(x.rank() - 1, 1)));
  const Value sums = ops::conv(ops::dequantise({x, zero}), weights, conv.window, conv.groups);
  const Value totals = ops::reduce(Op::Add, weights, axis_range(0, x.rank() - 1));
  return sums + ops::cast(zero, DType::I32) * totals;
}

Value undo_conv(Graph& out, const attr::Conv& conv, const Values& operands) {
  Value weights = unpack(operands[1], conv.packing);
  const bool has_bytes = weights.dtype() != operands[0].dtype() && !is_half(weights.dtype());
  if (conv.winograd && !has_bytes) weights = plain_weights(weights, conv.window);
  if (conv.joined) weights = split_groups(weights, conv.groups, *conv.joined);
  if (has_bytes) weights = ops::cast(weights, DType::F32);
  if (operands.size() == 3) weights = weights - operands[2];
  return out.add(prim::conv, {operands[0], weights},
                 attr::Conv{conv.window, conv.groups * conv.joined.value_or(1)});
}

Value undo(Graph& out, const Node& node, Values operands) {
  if (!is_lowered(node)) return {};
  if (node.is(prim::concat))
    return out.add(prim::concat, operands, attr::Concat{node.as<attr::Concat>().axis});
  if (overwrites(node))
    return out.add(*node.primitive, operands, attr::Scatter{node.as<attr::Scatter>().axis});
  if (node.is(prim::block_matmul))
    return undo_blocks(node.as<attr::BlockMatmul>(), operands[0], operands[1]);
  if (node.is(prim::conv) && is_widening(node))
    return undo_widening_conv(node.as<attr::Conv>(), operands);
  const bool attends = node.primitive->anchors == GroupKind::Attention;
  operands[attends ? 1 : 0] = ops::upcast(operands[attends ? 1 : 0]);
  if (attends || operands.size() == 1) return out.copy(node, operands);
  if (node.is(prim::ordered_matmul)) {
    const Dim steps = operands[0].dim(-1) / *packing_of(node).kr;
    operands[1] = in_plain_order(operands[1], operands[2], steps);
  }
  if (node.is(prim::conv)) return undo_conv(out, node.as<attr::Conv>(), operands);
  operands = {operands[0], unpack(operands[1], packing_of(node))};
  if (is_widening(node)) {
    for (Value& codes : operands) codes = ops::dequantise({codes});
  }
  return out.add(prim::matmul, operands, attr::Matmul{});
}

}  // namespace

Graph undo_lowering(const Graph& graph) { return rewrite(graph, undo); }

}  // namespace trivet
