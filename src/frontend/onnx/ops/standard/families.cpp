#include "frontend/onnx/ops/standard/families.h"

namespace trivet::onnx {

const OperatorTable& standard_operators() {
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

}  // namespace trivet::onnx
