// Sequences and optionals. Their lengths are static, so they are taken apart while importing.
#include <algorithm>

#include "frontend/onnx/ops/standard/families.h"
#include "frontend/onnx/scope.h"
#include "ir/reference/known.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

Item sequence(Values tensors) { return {Item::Kind::Sequence, std::move(tensors)}; }

Values sequence_input(NodeReader& node) {
  const Item item = node.item(0);
  require(item.kind == Item::Kind::Sequence, "input 0 must be a sequence");
  return item.tensors;
}

Value stack(Values parts, int64_t axis) {
  for (Value& x : parts) x = ops::unsqueeze(x, {axis});
  return ops::concat(parts, axis);
}

/// Input `index` as a position from 0 up to `last`, in a sequence of `length`.
int64_t position(NodeReader& node, size_t index, int64_t length, int64_t last) {
  const std::optional<Dims> given = node.optional_dims(index, "position");
  require(!given || given->size() == 1, "position must be a scalar");
  const int64_t at = given ? numbers(*given, "position")[0] : last;
  require(at >= -length && at <= last && last >= 0,
          "position {} is out of range for a sequence of {}", at, length);
  return at < 0 ? at + length : at;
}

Items empty(NodeReader& node) {
  node.ignore("dtype");
  return {sequence({})};
}

Items construct(NodeReader& node) {
  node.keep_halves();
  return {sequence(node.inputs())};
}

Items insert(NodeReader& node) {
  Values tensors = sequence_input(node);
  const int64_t at = position(node, 2, std::ssize(tensors), std::ssize(tensors));
  tensors.insert(tensors.begin() + at, node.item(1).tensor());
  ops::checked_count(std::ssize(tensors), "tensors in a sequence");
  return {sequence(tensors)};
}

Items erase(NodeReader& node) {
  Values tensors = sequence_input(node);
  tensors.erase(tensors.begin() + position(node, 1, std::ssize(tensors), std::ssize(tensors) - 1));
  return {sequence(tensors)};
}

Items element(NodeReader& node) {
  const Values tensors = sequence_input(node);
  const Value index = node.input(1);
  const std::optional<Dims> known = ops::known_dims(index);
  const bool alike = !tensors.empty() && std::ranges::all_of(tensors, [&](Value x) {
    return x.type() == tensors[0].type();
  });
  if (alike && !(known && constants(*known))) {
    return {ops::take(stack(tensors, 0), ops::reshape(index, {}), 0)};
  }
  return {tensors[position(node, 1, std::ssize(tensors), std::ssize(tensors) - 1)]};
}

Items length(NodeReader& node) {
  return {ops::sizes(node.graph(), {std::ssize(sequence_input(node))}, {})};
}

Items concat(NodeReader& node) {
  const int64_t axis = required(node.integer("axis"), "axis");
  const Values parts = sequence_input(node);
  return {node.flag("new_axis") ? stack(parts, axis) : ops::concat(parts, axis)};
}

Items split(NodeReader& node) {
  const Value x = node.item(0).tensor();
  const int64_t axis = ops::checked_axis(node.integer("axis").value_or(0), x.rank());
  const bool keeps_axis = node.integer("keepdims").value_or(1) != 0;
  const Value given = node.optional_input(1);
  if (given && given.rank() > 0) return {sequence(ops::split(x, axis, node.sizes(1, "split")))};
  const Integers known = numbers({x.dim(axis), given ? node.sizes(1, "split")[0] : 1},
                                 "the sizes of the axis and of a piece");
  const int64_t size = known[0];
  const int64_t piece = known[1];
  require(piece > 0, "split is {}", piece);
  ops::checked_count(size / piece, "pieces");
  // ONNX ignores keepdims if split is given. PyTorch's unbind counts on ONNX Runtime, which does
  // not.
  Values pieces;
  for (int64_t start = 0; start < size; start += piece) {
    const Value cut = ops::narrow(x, axis, start, std::min(piece, size - start));
    pieces.push_back(piece > 1 || keeps_axis ? cut : ops::squeeze(cut, {axis}));
  }
  return {sequence(pieces)};
}

Items map(NodeReader& node) {
  const size_t count = sequence_input(node).size();
  const GraphProto& body = node.subgraph("body");
  Items results(body.outputs.size(), sequence({}));
  ops::Region in_place(node.graph());
  for (size_t i = 0; i < count; ++i) {
    Items arguments = node.items(0);
    for (Item& item : arguments) {
      if (item.kind != Item::Kind::Sequence) continue;
      require(item.tensors.size() == count, "its sequences have lengths {} and {}", count,
              item.tensors.size());
      item = item.tensors[i];
    }
    const Items made = node.scope().run(body, arguments, in_place, {static_cast<int64_t>(i)});
    for (size_t k = 0; k < made.size(); ++k) results[k].tensors.push_back(made[k].tensor());
  }
  return results;
}

Items identity(NodeReader& node) {
  require(node.input_count() > 0, "input 0 is missing");
  return {node.item(0)};
}

Items optional(NodeReader& node) {
  node.ignore("type");
  return {node.item(0)};
}

Items has_element(NodeReader& node) {
  const bool has = node.item(0).kind != Item::Kind::Nothing;
  return {ops::scalar(node.graph(), make_integer(DType::Bool, has ? 1 : 0))};
}

Items get_element(NodeReader& node) {
  require(node.item(0).kind != Item::Kind::Nothing, "the optional is empty");
  return {node.item(0)};
}

}  // namespace

const OperatorTable sequence_operators{
    {"ConcatFromSequence", concat},
    {"Identity", identity},
    {"Optional", optional},
    {"OptionalGetElement", get_element},
    {"OptionalHasElement", has_element},
    {"SequenceAt", {element, "The position is constant, unless all elements have one shape."}},
    {"SequenceConstruct", construct},
    {"SequenceEmpty", empty},
    {"SequenceErase", {erase, "The position is constant."}},
    {"SequenceInsert", {insert, "The position is constant."}},
    {"SequenceLength", length},
    {"SequenceMap", map},
    {"SplitToSequence", {split, "The number of pieces is constant."}},
};

}  // namespace trivet::onnx
