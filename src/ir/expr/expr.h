// Expressions from an index to one element. Each primitive is defined by one of these.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ir/expr/dim.h"
#include "ir/expr/scalar.h"

namespace trivet {

struct ExprNode;
using Expr = std::shared_ptr<const ExprNode>;

struct ExprNode {
  enum class Kind : uint8_t {
    Constant,
    DimValue,  ///< The value of `dims[0]`.
    Load,      ///< Element `dims` of tensor number `operand`.
    Apply,     ///< `op` on `args`.
    Cast,      ///< `args[0]`, converted.
    Bitcast,   ///< The bits of `args[0]`, as another type of the same width.
    Guard,     ///< `args[0]` if none of `dims` is negative, else `args[1]`. Only one is evaluated.
    Lookup,    ///< `args[1]`, with the variable `dims[0]` set from `args[0]`. See `lookup`.
    Reduce,    ///< `op` over `args[0]`, as the variables `dims` run over `extents`.
  };

  Kind kind;
  DType dtype;
  std::vector<Expr> args;
  Dims dims;
  Dims extents;
  Op op = Op::Add;
  int operand = 0;
  Scalar constant;

  /// A divisor of 0 is then an error when the model runs.
  bool divides_integers() const {
    return kind == Kind::Apply && (op == Op::Div || op == Op::Rem) && !is_float(dtype);
  }
};

namespace expr {

Expr constant(const Scalar& value);
Expr dim(const Dim& value);
Expr load(int operand, DType dtype, Dims index);
Expr apply(Op op, std::vector<Expr> args);
Expr cast(Expr value, DType dtype);
Expr bitcast(Expr value, DType dtype);
Expr guard(Dims nonnegative, Expr then, Expr otherwise);

/// `body` at an index that is data. A negative `position` counts from the end of `extent`, and one
/// that is out of range is an error when the model runs.
Expr lookup(Dim variable, Dim extent, Expr position, Expr body);

/// `body` of a float32, which is computed once however often that uses it.
Expr given(const Expr& value, const std::function<Expr(const Expr&)>& body);

Expr reduce(Op op, Dims variables, Dims extents, Expr body);

/// Calls `visit` on `root` and all below it, parents first.
void walk(const Expr& root, const std::function<void(const ExprNode&)>& visit);

}  // namespace expr
}  // namespace trivet
