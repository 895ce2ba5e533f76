#pragma once

#include "backend/kernel_builder.h"

namespace trivet {

/// `Builder::apply`, except that these functions of float32 become vector code. In units of the
/// last place, sin and cos are within 1, exp, log and atan within 2, and erf and tanh within 6.
/// Denormals are flushed, and exp may also flush what lies below twice the least normal number.
loop::Value apply_math(KernelBuilder& b, Op op, const std::vector<loop::Value>& args);

}  // namespace trivet
