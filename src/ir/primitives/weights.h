// The second operand of a GEMM, for the primitives that are defined in terms of it.
#pragma once

#include "ir/primitives/attributes.h"

namespace trivet {

/// An element of an operand, as float32 if it is a 16-bit float.
Expr load_upcast(const Call& call, int operand, const Dims& index);

/// Looks the same whether it is packed or not.
class Weights {
 public:
  Weights(const Call& call, const Dim& groups, const attr::Packing& packing);

  /// As it was before packing.
  const Dims& shape() const { return shape_; }

  Expr load(const Dims& k, const Dim& column) const {
    return load_upcast(call_, 1, index(k, column));
  }

 private:
  Dims index(const Dims& k, const Dim& column) const;

  const Call& call_;
  Dims shape_;
  int64_t kr_;
  Dim per_group_;
  Dim width_;
};

}  // namespace trivet
