// Which keys the queries of one sequence see, in attention's kernel.
#pragma once

#include "backend/kernel_builder.h"
#include "ir/primitives/attention.h"

namespace trivet::cpu {

class SeenKeys {
 public:
  /// Whether any key of this attention can be hidden by its position.
  static bool has_limits(Value attention);

  /// Reads the sequence's start and length, in the builder's current block.
  SeenKeys(KernelBuilder& b, Value attention, const Dims& sequence);

  /// A query sees the keys from its `begin` up to its `end`. Neither falls from one to the next.
  Dim begin(const Dim& query) const;
  Dim end(const Dim& query) const;

  /// The `scores` of the keys from `first` on, with minus infinity for those that it does not see.
  loop::Value hide(const loop::Value& scores, const Dim& query, const Dim& first) const;

 private:
  KernelBuilder& b_;
  attr::Attention form_;
  Dim start_;
  Dim length_;
};

}  // namespace trivet::cpu
