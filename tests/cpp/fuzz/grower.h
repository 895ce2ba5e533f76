// Grows a graph, or a region of one, by one random step after another.
#pragma once

#include "compiler/helpers.h"
#include "fuzz/term.h"
#include "ops/control/control.h"

namespace trivet::test {

/// Inputs and weights lie within this.
inline constexpr int64_t largest_element = 3;

Tensor whole_numbers(DType type, const Ints& shape, Random& random);

/// A size of another name that is `symbol` or 1, so that only a run shows how the two broadcast.
Dim or_one(const Dim& symbol);

class Grower {
 public:
  /// `symbols` may occur in the inputs' shapes. `largest` gives each its largest value.
  Grower(Graph& graph, uint64_t seed, Dims symbols, Bindings& largest);

  /// Adds `count` terms, most of which use the one before.
  void grow(int64_t count);

  const std::vector<Term>& terms() const { return terms_; }

 private:
  /// For a region, which starts with some of the terms of `outer`.
  Grower(const Grower& outer, ops::Region& region, uint64_t seed);

  // Choices, in grower.cpp.

  Term step(const Term& x);
  int64_t number();
  Dim size();
  DType number_type();
  DType any_type();
  int64_t axis_of(Value x);
  /// The largest that `size` gets.
  int64_t most(const Dim& size) const;
  Term weights(DType type, const Ints& shape);
  /// New data: an input, or in a region, whatever there is.
  Term source(DType type, const Dims& shape);
  /// An exact term of this type and shape, made from the latest one.
  Term latest_as(DType type, const Dims& shape);
  /// A term of the type of `x` that broadcasts to its shape.
  Term partner(const Term& x);
  /// Valid indices into an axis of `extent`, negative ones included.
  Value indices(const Dims& shape, const Dim& extent);
  Term as_number(const Term& x);
  Term as_float(const Term& x);
  /// With a batch, a constant number of channels and at least one more axis.
  Term as_image(const Term& x);
  /// `x` if it is exact, or else the latest term that is.
  Term exact(const Term& x) const;

  // Steps, in steps.cpp.

  Term unary(const Term& given);
  Term curve(const Term& given);
  Term binary(const Term& given);
  Term discrete(const Term& given);
  Term cast(const Term& given);
  Term reshape(const Term& x);
  Term view(const Term& x);
  Term pad(const Term& x);
  Term concat(const Term& x);
  Term gather(const Term& given);
  Term reduce(const Term& given);
  Term normalise(const Term& given);
  Term product(const Term& given);
  Window window(const Dims& space);
  Term convolve(const Term& given);
  Term pool(const Term& given);
  Term order(const Term& given);

  // Steps that make the blocks of vision networks, in images.cpp.

  Term filtered(const Term& x, int64_t channels, const Window& taps);
  Term branch_out(const Term& given);
  Term shrink(const Term& given);
  Term upsample(const Term& given);
  Term classify(const Term& given);

  // Steps that need the VM, in control.cpp.

  Value condition();
  Term cut_by_data(const Term& x);
  Term branch(const Term& given);
  Term loop(const Term& given);

  Graph& graph_;
  Random random_;
  Dims symbols_;
  Bindings& largest_;
  int depth_ = 0;  ///< How many regions lie around it.
  bool may_need_vm_;
  std::vector<Term> terms_;
};

}  // namespace trivet::test
