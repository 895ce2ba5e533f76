// How types, constants and operations on single elements are written in CUDA C++, given the
// prelude.
#pragma once

#include <span>
#include <string>

#include "ir/loop/ir.h"

namespace trivet::cuda {

/// How tightly an expression holds together, as C++ ranks its outermost operator.
enum class Rank : uint8_t { Choice, Or, And, Bits, Comparison, Sum, Product, Prefix, Atom };

struct Expression {
  std::string text;
  Rank rank = Rank::Atom;

  /// In parentheses, if it ranks below `least`.
  std::string as(Rank least) const { return rank < least ? "(" + text + ")" : text; }
};

inline std::string to_text(const Expression& x) { return x.text; }

std::string type_name(const loop::Type& type);

Expression literal(const Scalar& value);

/// `op` on operands of `type`. It is `safe` if it cannot overflow, nor divide by 0.
Expression operation(Op op, DType type, std::span<const Expression> args, bool safe);

Expression conversion(const Expression& x, DType from, DType to);

}  // namespace trivet::cuda
