// What converts an ONNX operator. The converters lie in ops/, which has a folder for each domain.
#pragma once

#include <algorithm>
#include <map>
#include <string_view>
#include <variant>

#include "frontend/onnx/node.h"

namespace trivet::onnx {

inline constexpr int64_t oldest_opset = 1;
inline constexpr int64_t newest_opset = 29;

/// Builds a node's outputs, in any opset's form of its operator. It may leave out the last ones,
/// and a node that names those is refused.
using Converter = Values (*)(NodeReader&);

/// The same, for an operator whose outputs may be sequences or optionals.
using ItemConverter = Items (*)(NodeReader&);

struct Operator {
  /// `limits` tells users which forms are refused. docs/reference/operators.md is made from these.
  Operator(Converter convert, std::string_view limits = {}) : convert(convert), limits(limits) {}
  Operator(ItemConverter convert, std::string_view limits = {})
      : convert(convert), limits(limits) {}

  Items build(NodeReader& node) const;

  std::variant<Converter, ItemConverter> convert;
  std::string_view limits;
};

using OperatorTable = std::map<std::string_view, Operator>;

/// The rows of all these families.
OperatorTable joined(std::initializer_list<const OperatorTable*> families);

/// By domain. The standard one's name is empty.
const std::map<std::string_view, OperatorTable>& all_operators();

/// Null if there is none.
const Operator* find_operator(const NodeProto& node);

/// Throws ModelError for one that is not supported.
int64_t checked_opset(int64_t opset);

/// An attribute's list as a constant. `dtype` is that of `T`.
template <class T>
Value vector_constant(Graph& graph, DType dtype, const std::vector<T>& values) {
  const Tensor tensor(dtype, {std::ssize(values)});
  std::ranges::copy(values, tensor.values<T>().begin());
  return ops::constant(graph, tensor);
}

/// The row of a composite that takes one input and no attributes.
template <Value (*composite)(Value)>
Values unary(NodeReader& node) {
  return {composite(node.input(0))};
}

/// The row of a composite that takes two inputs and no attributes.
template <Value (*composite)(Value, Value)>
Values binary(NodeReader& node) {
  return {composite(node.input(0), node.input(1))};
}

}  // namespace trivet::onnx
