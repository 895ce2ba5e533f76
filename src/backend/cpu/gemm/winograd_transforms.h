// Winograd's transforms along one axis, on vectors of floats or of integers.
#pragma once

#include "ir/loop/builder.h"
#include "ir/primitives/winograd.h"

namespace trivet::cpu {

using Vectors = std::vector<loop::Value>;

Vectors transform_input(loop::Builder& b, const WinogradAxis& axis, const Vectors& x);

/// For an axis that `is_whole`. Other weights are transformed while compiling.
Vectors transform_weights(loop::Builder& b, const WinogradAxis& axis, const Vectors& taps);

/// If the axis `is_whole`, the results are its denominator times too large.
Vectors transform_output(loop::Builder& b, const WinogradAxis& axis, const Vectors& x);

}  // namespace trivet::cpu
