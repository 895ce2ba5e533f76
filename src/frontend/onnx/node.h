// One ONNX node, as the function that converts it sees it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/onnx/item.h"
#include "frontend/onnx/proto.h"
#include "ops/control/control.h"

namespace trivet::onnx {

class Scope;

/// Remembers which inputs and attributes were asked for. Any other is then refused, so that no
/// part of a node is ever ignored by oversight. Everything here throws ModelError.
class NodeReader {
 public:
  NodeReader(const NodeProto& proto, Items inputs, Scope& scope);

  Scope& scope() const { return scope_; }
  Graph& graph() const { return graph_; }
  int64_t opset() const { return opset_; }
  int64_t input_count() const { return std::ssize(proto_.inputs); }
  int64_t output_count() const { return std::ssize(proto_.outputs); }

  // A node rounds once: its 16-bit float inputs come as float32, and its float32 outputs are
  // rounded to the type of its first float input.

  /// Turns both off, for an operator that only moves elements or that chooses its outputs' types.
  /// Call it before taking any input.
  void keep_halves() { keeps_halves_ = true; }
  /// What the converter gave for an output, in the type that the node gives it.
  Value rounded(Value result) const;

  // Inputs.

  Value input(size_t index);
  /// Null if it is left out.
  Value optional_input(size_t index);
  /// All of them, of which there is at least one.
  Values inputs();
  /// An input of any kind, just as it is.
  Item item(size_t index);
  Items items(size_t first);

  // Inputs that decide shapes. `what` is ONNX's name for one.

  /// The integers in an input. They may depend on named dims, or be read when the model runs.
  Dims sizes(size_t index, std::string_view what, ops::Sign sign = ops::Sign::Any);
  std::optional<Dims> optional_dims(size_t index, std::string_view what,
                                    ops::Sign sign = ops::Sign::Any);
  /// An input that is constant.
  Tensor known(size_t index, std::string_view what);
  /// The one element of an input that is constant.
  Scalar scalar(size_t index, std::string_view what);
  /// A list that was the attribute `what` until opset `since` made it input `index`.
  std::optional<Dims> list(size_t index, std::string_view what, int64_t since);

  // Attributes.

  std::optional<int64_t> integer(std::string_view name);
  std::optional<double> real(std::string_view name);
  std::optional<std::string_view> text(std::string_view name);
  std::optional<Integers> integers(std::string_view name);
  std::optional<std::vector<float>> reals(std::string_view name);
  std::optional<std::vector<std::string_view>> texts(std::string_view name);
  std::optional<Constant> tensor(std::string_view name);
  /// One that must be there.
  const GraphProto& subgraph(std::string_view name);
  bool flag(std::string_view name) { return integer(name).value_or(0) != 0; }
  /// Accepts an attribute that cannot change the result.
  void ignore(std::string_view name) { take(name); }

  // For legacy opsets: what is read from now on, in place of what the node has.

  void restate(size_t index, Value input);
  void restate(AttributeProto attribute) { restated_.push_back(std::move(attribute)); }

  /// Refuses the inputs and attributes that were not asked for.
  void finish() const;

 private:
  const AttributeProto* take(std::string_view name);
  const AttributeProto* take(std::string_view name, AttributeProto::Kind kind);

  const NodeProto& proto_;
  Items inputs_;
  int64_t opset_;
  Graph& graph_;
  Scope& scope_;
  std::vector<bool> inputs_read_;
  std::vector<bool> attributes_read_;
  std::vector<AttributeProto> restated_;
  bool keeps_halves_ = false;
};

/// Some sizes, or a value, must be known while compiling. The scope finds out what they depend on.
struct Unknown : ModelError {
  Unknown(const std::string& message, Dims sizes, Value value = {})
      : ModelError(message), sizes(std::move(sizes)), value(value) {}

  Dims sizes;
  Value value;
};

/// An attribute or input that the operator cannot do without.
template <class T>
T required(std::optional<T> value, std::string_view name) {
  require(value.has_value(), "{} is missing", quote(name));
  return *std::move(value);
}

/// A list, such as axes, that cannot depend on symbolic dims.
Integers numbers(const Dims& list, std::string_view what);

}  // namespace trivet::onnx
