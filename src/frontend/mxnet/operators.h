// The supported operators. Each family's file ends in a table with a row for each of its operators.
#pragma once

#include <map>
#include <string_view>

#include "frontend/mxnet/node.h"

namespace trivet::mxnet {

/// Builds a node's outputs. It leaves out those that only training uses.
using Converter = Values (*)(NodeReader&);

struct Operator {
  std::string_view names;  ///< Its name and its aliases, with spaces between them.
  Converter convert;
};

using OperatorTable = std::vector<Operator>;

/// The rows of all families, under each of their names.
const std::map<std::string_view, Converter>& all_operators();

extern const OperatorTable activation_operators;
extern const OperatorTable arithmetic_operators;
extern const OperatorTable attention_operators;
extern const OperatorTable function_operators;
extern const OperatorTable indexing_operators;
extern const OperatorTable normalisation_operators;
extern const OperatorTable product_operators;
extern const OperatorTable reduction_operators;
extern const OperatorTable reshape_operators;
extern const OperatorTable sequence_operators;
extern const OperatorTable shape_operators;
extern const OperatorTable slice_operators;
extern const OperatorTable source_operators;
extern const OperatorTable window_operators;

/// The row of a composite that takes one input and no attributes.
template <Value (*composite)(Value)>
Values unary(NodeReader& node) {
  return {composite(node.input(0))};
}

}  // namespace trivet::mxnet
