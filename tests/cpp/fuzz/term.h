// Values of a random graph, with enough known about them to compare results tightly.
//
// Inputs and weights are small whole numbers. Sums and products of those are exact in any order,
// with or without FMA, so most results must equal the interpreter's, and may safely be compared,
// sorted, rounded or used as indices. Where a result is not exact, its error has a bound.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::test {

struct Term {
  Value value;
  double bound;      ///< Of each element's magnitude.
  double error = 0;  ///< Of each element. With none, the elements are whole numbers.

  bool is_exact() const { return error == 0; }
  /// The same elements, in other places.
  Term moved(Value to) const { return {to, bound, error}; }
};

/// What rounding adds to the error, for each unit of magnitude. It covers the generated tanh.
inline constexpr double roundoff = 0x1p-20;

/// A value that takes each element from `a` or from `b`.
Term either(Value value, const Term& a, const Term& b);
Term added(Value value, const Term& a, const Term& b);
Term multiplied(Value value, const Term& a, const Term& b);
/// A value whose elements are sums of up to `count` of `each`.
Term summed(Value value, const Term& each, int64_t count);
/// A function of `x` that is computed inexactly, and whose slope is no more than 2.
Term smooth(Value value, const Term& x, double bound);

/// `x`, or if it may exceed `limit`, something small that depends as much on it.
Term tamed(const Term& x, double limit);

/// `x` with another shape: its axes are merged or added, and then padded or cropped.
Term fitted(const Term& x, const Dims& shape);

/// A cast. Only an exact term may become an integer, a bool or a half.
Term converted(const Term& x, DType type);

}  // namespace trivet::test
