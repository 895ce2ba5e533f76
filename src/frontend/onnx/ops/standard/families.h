// ONNX's default domain. Each family's file ends in a table with a row for each of its operators.
#pragma once

#include "frontend/onnx/operators.h"

namespace trivet::onnx {

extern const OperatorTable activation_operators;
extern const OperatorTable arithmetic_operators;
extern const OperatorTable attention_operators;
extern const OperatorTable control_operators;
extern const OperatorTable indexing_operators;
extern const OperatorTable layer_operators;
extern const OperatorTable loss_operators;
extern const OperatorTable ngram_operators;
extern const OperatorTable normalisation_operators;
extern const OperatorTable ordering_operators;
extern const OperatorTable pattern_operators;
extern const OperatorTable product_operators;
extern const OperatorTable quantised_operators;
extern const OperatorTable random_operators;
extern const OperatorTable recurrent_operators;
extern const OperatorTable reduction_operators;
extern const OperatorTable resampling_operators;
extern const OperatorTable scatter_operators;
extern const OperatorTable sequence_operators;
extern const OperatorTable selection_operators;
extern const OperatorTable shape_operators;
extern const OperatorTable signal_operators;
extern const OperatorTable source_operators;
extern const OperatorTable streaming_operators;
extern const OperatorTable window_operators;

/// The rows of all families.
OperatorTable standard_operators();

}  // namespace trivet::onnx
