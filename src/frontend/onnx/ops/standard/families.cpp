#include "frontend/onnx/ops/standard/families.h"

namespace trivet::onnx {

OperatorTable standard_operators() {
  return joined({
      &activation_operators,    &arithmetic_operators, &attention_operators, &control_operators,
      &indexing_operators,      &layer_operators,      &loss_operators,      &ngram_operators,
      &normalisation_operators, &ordering_operators,   &pattern_operators,   &product_operators,
      &quantised_operators,     &random_operators,     &recurrent_operators, &reduction_operators,
      &resampling_operators,    &scatter_operators,    &sequence_operators,  &selection_operators,
      &shape_operators,         &signal_operators,     &source_operators,    &streaming_operators,
      &window_operators,
  });
}

}  // namespace trivet::onnx
