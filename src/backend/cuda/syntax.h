// How types, constants and operations on single elements are written in CUDA C++, given the
// prelude. An expression with an operator comes in parentheses.
#pragma once

#include <span>
#include <string>

#include "loop/ir.h"

namespace trivet::cuda {

std::string type_name(const loop::Type& type);

std::string literal(const Scalar& value);

/// `op` on operands of `type`. It is `safe` if it cannot overflow, nor divide by 0.
std::string operation(Op op, DType type, std::span<const std::string> args, bool safe);

std::string conversion(const std::string& x, DType from, DType to);

/// Takes off the parentheses around a whole expression.
std::string bare(const std::string& expression);

}  // namespace trivet::cuda
