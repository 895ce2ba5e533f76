// ONNX Runtime's domain, com.microsoft. Each family's file ends in a table of its operators.
#pragma once

#include "frontend/onnx/operators.h"

namespace trivet::onnx {

extern const OperatorTable block_quantised_operators;
extern const OperatorTable decoder_operators;
extern const OperatorTable qlinear_operators;
extern const OperatorTable quantised_layer_operators;

}  // namespace trivet::onnx
