// Which keys the queries of one item of the batch see, in attention's kernel.
#pragma once

#include "backend/kernel_builder.h"
#include "ir/primitives/attention.h"

namespace trivet {

/// From `begin` up to `end`. It is empty unless that is greater.
struct Interval {
  Dim begin;
  Dim end;
};

class SeenKeys {
 public:
  /// Whether any key of this attention can be hidden by its position.
  static bool has_limits(Value attention);
  static bool is_paged(Value attention) { return attention->operands.size() == 5; }
  /// How many keys there are to see. With pages, those are the listed ones.
  static Dim count(Value attention);

  /// Reads the sequence's start and length, in the builder's current block.
  SeenKeys(KernelBuilder& b, Value attention, const Dims& sequence);

  Interval of(const Dim& query) const;
  /// The same, but for `before` and `after`.
  Interval range_of(const Dim& query) const;
  /// The part of `range` that those two leave to a query.
  Interval near(const Dim& query, const Interval& range) const;

  struct Sight {
    Interval queries;
    Interval keys;
  };
  /// A part of both that still has every query with each key that it sees. There must be a query.
  /// Only the ragged form makes it as small as can be, and the others may even add keys.
  Sight narrow(const Sight& all) const;

  /// Where the first key of a page lies among the scores and the values.
  Dim slot_of(const Dim& page) const;

  /// The `scores` of the keys from `first` on, with minus infinity for those that are not `seen`.
  loop::Value hide(const loop::Value& scores, const Interval& seen, const Dim& first) const;

 private:
  /// An element of an operand, clamped, since it may be anything.
  Dim read(int operand, const Dims& index, const Dim& least, const Dim& most) const;

  KernelBuilder& b_;
  Value attention_;
  attr::Attention form_;
  Dim start_;
  Dim length_;
};

}  // namespace trivet
