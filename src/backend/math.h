#pragma once

#include "loop/builder.h"

namespace trivet {

/// `Builder::apply`, except that exp, erf and tanh of float32 become straight-line vector code.
/// exp is within 2 units in the last place, and the others within 6.
/// Denormals are flushed, and exp may also flush what lies below twice the least normal number.
loop::Value apply_math(loop::Builder& b, Op op, const std::vector<loop::Value>& args);

}  // namespace trivet
