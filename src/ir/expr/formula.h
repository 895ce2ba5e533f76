// Dims in a form that is quick to evaluate again and again.
#pragma once

#include <span>
#include <vector>

#include "ir/expr/dim.h"

namespace trivet {

/// Numbers variables as it meets them. A variable's number is its slot in an array of values.
class Slots {
 public:
  /// Slot 0 is for the variables that are the constant 0, which no formula reads.
  size_t of(const Dim& variable);
  size_t count() const { return variables_.size(); }

 private:
  Dims variables_{0};
};

/// A Dim, with its dims replaced by their values and its variables by their slots.
class Formula {
 public:
  Formula(const Dim& d, const Bindings& sizes, Slots& slots);

  /// What `evaluate` gives, except that it wraps on overflow, as a kernel does.
  int64_t operator()(std::span<const int64_t> slots) const {
    auto sum = static_cast<uint64_t>(offset_);
    for (const auto [scale, slot] : multiples_) sum += scale * slots[slot];
    for (const Product& product : products_) sum += product(slots);
    return static_cast<int64_t>(sum);
  }

 private:
  /// The usual term: a number times one variable.
  struct Multiple {
    uint64_t scale;
    size_t slot;
  };

  /// A variable, which is `operands[0]`, or an operation on two operands.
  struct Factor {
    Atom::Kind kind;
    std::vector<Formula> operands;

    int64_t operator()(std::span<const int64_t> slots) const;
  };

  struct Product {
    uint64_t scale;
    std::vector<Factor> factors;

    uint64_t operator()(std::span<const int64_t> slots) const;
  };

  int64_t offset_;
  std::vector<Multiple> multiples_;
  std::vector<Product> products_;
};

}  // namespace trivet
