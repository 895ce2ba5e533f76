#include "frontend/onnx/operators.h"

namespace trivet::onnx {

const OperatorTable& all_operators() {
  static const OperatorTable all = [] {
    OperatorTable rows;
    const auto add = [&](const OperatorTable& family) {
      for (const auto& row : family) invariant(rows.insert(row).second, "an operator has two rows");
    };
    add(activation_operators);
    add(arithmetic_operators);
    add(attention_operators);
    add(control_operators);
    add(indexing_operators);
    add(layer_operators);
    add(loss_operators);
    add(ngram_operators);
    add(normalisation_operators);
    add(ordering_operators);
    add(pattern_operators);
    add(product_operators);
    add(quantised_operators);
    add(random_operators);
    add(recurrent_operators);
    add(reduction_operators);
    add(resampling_operators);
    add(scatter_operators);
    add(sequence_operators);
    add(selection_operators);
    add(shape_operators);
    add(signal_operators);
    add(source_operators);
    add(streaming_operators);
    add(window_operators);
    return rows;
  }();
  return all;
}

const Operator* find_operator(const NodeProto& node) {
  const auto row = all_operators().find(node.op);
  return !node.domain.empty() || row == all_operators().end() ? nullptr : &row->second;
}

Items Operator::build(NodeReader& node) const {
  if (const auto* converter = std::get_if<ItemConverter>(&convert)) return (*converter)(node);
  Items results;
  for (const Value result : std::get<Converter>(convert)(node))
    results.emplace_back(node.rounded(result));
  return results;
}

int64_t checked_opset(int64_t opset) {
  require(opset >= oldest_opset && opset <= newest_opset,
          "the model has opset {}, and only {} to {} are supported; onnx.version_converter can "
          "convert it",
          opset, oldest_opset, newest_opset);
  return opset;
}

}  // namespace trivet::onnx
