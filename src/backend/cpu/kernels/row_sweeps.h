// The reductions of a group, for one row at a time. The row is swept once for each reduction that
// needs the one before, and what a later sweep needs again waits in scratch memory.
//
// A sweep of a short row is mostly waiting: for the lanes to be folded, and for a root or a
// quotient. So each sweep takes a batch of rows in turn, whose waits then overlap.
#pragma once

#include <map>
#include <set>

#include "backend/accumulator.h"
#include "backend/evaluator.h"
#include "ir/primitives/builder.h"

namespace trivet::cpu {

class RowSweeps {
 public:
  /// Is called for each vector of the row's elements, with their index.
  using Visit = std::function<void(Evaluator&, const Dims&, const Lanes&)>;

  using RowAt = std::function<Dims(const Dim&)>;

  /// `last` is what the caller's own sweep computes, if it has one. `prepare` begins every visit.
  RowSweeps(KernelBuilder& b, int lanes, const Values& last, Visit prepare = {});

  /// Of the reductions' operands, and of their results.
  const Dims& shape() const { return shape_; }
  const Dims& summary_shape() const { return reductions_[0].shape(); }
  /// The last axis that is longer than 1, or -1.
  int64_t vector_axis() const { return vector_axis_; }
  /// Whether a vector holds part of one row, or else an element of several.
  bool along_row() const { return along_row_; }

  /// How many rows `reduce` takes at once.
  const Dim& batch() const { return batch_; }

  /// Carries out the reductions of `count` rows, or vectors of neighbouring rows, and then calls
  /// `finish` with each. `row_at` gives the one with a number.
  void reduce(const Dim& count, const RowAt& row_at, const Lanes& row_lanes,
              const std::function<void(const Dims&)>& finish);

  // These two are for `finish`, and know the reductions of its row.
  void sweep(const Visit& visit);
  Evaluator evaluator(const Lanes& lanes) const;

 private:
  Value node(size_t id) const { return Value(&b_.group().body.nodes()[id]); }
  void plan_sweeps();
  void plan_kept_values(const Values& last);
  void for_rows(const Dim& count, const RowAt& row_at, const std::function<void()>& body);
  void sweep_to_reduce(const Values& reductions);
  Accumulator start_total(Value reduction) const;
  void add_along_row(const Accumulator& total, Value reduction, loop::Value x,
                     const Lanes& lanes) const;
  bool has_short_rows() const { return proves_le(shape_[vector_axis_], 2 * lanes_); }
  Dim lines() const { return product(permute(shape_, scalar_axes())); }
  ops::Axes scalar_axes() const;
  Dims kept_shape() const;
  Location slot(size_t id, const Dims& index, const Lanes& lanes) const;
  void for_elements(const std::function<void(const Dims&, const Lanes&)>& body);

  KernelBuilder& b_;
  int lanes_;
  int long_vector_;
  Visit prepare_;
  Values reductions_;
  std::vector<Values> sweeps_;  ///< The reductions that each carries out.
  Dims shape_;
  ops::Axes axes_;
  int64_t vector_axis_ = -1;
  bool along_row_ = false;
  Dim batch_ = 1;
  // These two are scratch memory, by node id, with a place for each row of a batch.
  std::map<size_t, loop::Value> kept_;
  std::map<size_t, loop::Value> saved_totals_;

  // The row at hand, and what its sweeps have found so far.
  Dims row_;
  Dim number_;  ///< Within its batch.
  Lanes row_lanes_;
  std::map<size_t, loop::Value> totals_;
  std::set<size_t> stored_;
};

}  // namespace trivet::cpu
