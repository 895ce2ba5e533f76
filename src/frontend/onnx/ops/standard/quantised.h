// What the quantised operators of all domains share. A parameter is a scale or a zero point, and
// one that is left out stays null.
#pragma once

#include "frontend/onnx/node.h"

namespace trivet::onnx {

/// A parameter that must be one number.
Value per_tensor(Value parameter);

/// The exact sums of a matmul of 8-bit codes, whose zeros may vary by row and by column.
Value multiply_codes(Value a, Value a_zero, Value b, Value b_zero);

}  // namespace trivet::onnx
