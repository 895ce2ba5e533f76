#include "frontend/onnx/legacy_opsets.h"

#include <cmath>
#include <map>

#include "ir/primitives/builder.h"

namespace trivet::onnx {
namespace {

using Kind = AttributeProto::Kind;

void set_integer(NodeReader& node, std::string_view name, int64_t value) {
  node.restate({.name = name, .kind = Kind::Int, .integer = value});
}

void set_integers(NodeReader& node, std::string_view name, Integers values) {
  node.restate({.name = name, .kind = Kind::Ints, .integers = std::move(values)});
}

/// Unlike `input`, this leaves a 16-bit float as it is.
Value given(NodeReader& node, size_t index) {
  const Item input = node.item(index);
  require(input.kind != Item::Kind::Nothing, "input {} is missing", index);
  return input.tensor();
}

/// Counts and axes used to be floats.
int64_t whole(const Scalar& value, std::string_view what) {
  const Scalar integer = convert(value, DType::I64);
  require(convert(integer, value.dtype).real == value.real, "{} is {}, and must be a whole number",
          quote(what), value);
  return integer.integer;
}

/// `x`, with its axes lined up with those of `like` from `axis` on.
Value aligned(Value x, Value like, int64_t axis) {
  if (product(x.shape()) == 1) return ops::reshape(x, {});
  require(axis >= 0 && axis <= like.rank() - x.rank(), "{} does not fit into {} from axis {}",
          x.type(), like.type(), axis);
  return ops::reshape(x, join(x.shape(), Dims(like.rank() - x.rank() - axis, 1)));
}

/// Only the second operand was broadcast, and only on request.
void binary(NodeReader& node) {
  const Value a = given(node, 0);
  const Value b = given(node, 1);
  const int64_t axis = node.integer("axis").value_or(a.rank() - b.rank());
  node.restate(1, node.flag("broadcast")
                      ? ops::broadcast_to(aligned(b, a, axis), a.shape())
                      : ops::conform(b, a.shape(), "without broadcast=1, the second input"));
}

/// A vector had a slope for each channel, where now it has one for each column.
void prelu(NodeReader& node) {
  const Value x = given(node, 0);
  const Value slope = given(node, 1);
  if (slope.rank() == 1 && x.rank() > 1) node.restate(1, aligned(slope, x, 1));
}

void batch_normalization(NodeReader& node) {
  require(node.flag("is_test"), "is_test=0 means training, which is not supported");
}

void dropout(NodeReader& node) {
  require(node.flag("is_test") || node.real("ratio") == 0.0,
          "is_test=0 means training, which is not supported");
}

void cast(NodeReader& node) {
  static const std::map<std::string_view, int64_t> numbers{
      {"FLOAT", 1}, {"UINT8", 2}, {"INT8", 3},     {"UINT16", 4},  {"INT16", 5},   {"INT32", 6},
      {"INT64", 7}, {"BOOL", 9},  {"FLOAT16", 10}, {"DOUBLE", 11}, {"UINT32", 12}, {"UINT64", 13}};
  const std::string_view name = required(node.text("to"), "to");
  require(numbers.contains(name), "element type {} is not supported", quote(name));
  set_integer(node, "to", numbers.at(name));
}

void concat(NodeReader& node) { set_integer(node, "axis", node.integer("axis").value_or(1)); }

void lp_pool(NodeReader& node) {
  set_integer(node, "p", whole(make_scalar(DType::F64, node.real("p").value_or(2)), "p"));
}

void pad(NodeReader& node) {
  set_integers(node, "pads", required(node.integers("paddings"), "paddings"));
}

void reshape(NodeReader& node) {
  require(node.input_count() == 1, "before opset 5, its shape is an attribute, not an input");
  const Dims shape = to_dims(required(node.integers("shape"), "shape"));
  node.restate(1, ops::sizes(node.graph(), shape, {std::ssize(shape)}));
}

/// The defaults had fewer digits.
void selu(NodeReader& node) {
  for (const auto& [name, usual] : {std::pair("alpha", 1.6732F), std::pair("gamma", 1.0507F)}) {
    if (!node.real(name)) node.restate({.name = name, .kind = Kind::Float, .real = usual});
  }
}

void split(NodeReader& node) {
  if (!node.optional_input(1)) return;
  const Tensor given = node.known(1, "split");
  Integers lengths;
  for (int64_t i = 0; i < given.size(); ++i)
    lengths.push_back(whole(read_element(given, i), "split"));
  set_integers(node, "split", lengths);
  node.restate(1, {});
}

/// It repeated along one axis.
void tile(NodeReader& node) {
  const int64_t rank = given(node, 0).rank();
  Dims repeats(rank, 1);
  const int64_t axis = ops::checked_axis(whole(node.scalar(2, "axis"), "axis"), rank);
  repeats[axis] = whole(node.scalar(1, "tiles"), "tiles");
  node.restate(1, ops::sizes(node.graph(), repeats, {rank}));
  node.restate(2, {});
}

void upsample(NodeReader& node) {
  std::vector<float> scales{1, 1};
  for (const std::string_view name : {"height_scale", "width_scale"})
    scales.push_back(static_cast<float>(required(node.real(name), name)));
  node.restate({.name = "scales", .kind = Kind::Floats, .reals = scales});
  if (node.text("mode") == "bilinear")
    node.restate({.name = "mode", .kind = Kind::String, .text = "linear"});
}

/// It says no more than the shape of C does.
void gemm(NodeReader& node) { node.ignore("broadcast"); }

/// It says no more than the node's list of outputs does.
void recurrent(NodeReader& node) { node.ignore("output_sequence"); }

struct LegacyNode {
  int64_t until;  ///< The opset that ended it.
  void (*upgrade)(NodeReader&);
};

const std::map<std::string_view, LegacyNode> legacy_nodes{
    {"Add", {7, binary}},
    {"And", {7, binary}},
    {"BatchNormalization", {7, batch_normalization}},
    {"Cast", {6, cast}},
    {"Concat", {4, concat}},
    {"Div", {7, binary}},
    {"Dropout", {7, dropout}},
    {"Equal", {7, binary}},
    {"GRU", {7, recurrent}},
    {"Gemm", {7, gemm}},
    {"GlobalLpPool", {2, lp_pool}},
    {"Greater", {7, binary}},
    {"LSTM", {7, recurrent}},
    {"Less", {7, binary}},
    {"LpPool", {2, lp_pool}},
    {"Mul", {7, binary}},
    {"Or", {7, binary}},
    {"PRelu", {7, prelu}},
    {"Pad", {2, pad}},
    {"Pow", {7, binary}},
    {"RNN", {7, recurrent}},
    {"Reshape", {5, reshape}},
    {"Selu", {6, selu}},
    {"Split", {2, split}},
    {"Sub", {7, binary}},
    {"Tile", {6, tile}},
    {"Upsample", {7, upsample}},
    {"Xor", {7, binary}},
};

}  // namespace

void upgrade_legacy_node(std::string_view op, NodeReader& node) {
  if (node.opset() < 6) node.ignore("consumed_inputs");  // A hint for working in place.
  const auto form = legacy_nodes.find(op);
  if (form != legacy_nodes.end() && node.opset() < form->second.until) form->second.upgrade(node);
}

}  // namespace trivet::onnx
