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
    add(indexing_operators);
    add(layer_operators);
    add(loss_operators);
    add(ordering_operators);
    add(pattern_operators);
    add(product_operators);
    add(reduction_operators);
    add(scatter_operators);
    add(shape_operators);
    add(source_operators);
    add(window_operators);
    return rows;
  }();
  return all;
}

}  // namespace trivet::onnx
