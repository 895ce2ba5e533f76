// A task takes one row, or one vector of neighbouring rows. It sweeps the row once for each
// reduction, and once more for the result if that is as large as the row. What a later sweep needs
// again waits in scratch memory.
#include <algorithm>
#include <set>

#include "backend/cpu/skeletons.h"
#include "backend/evaluator.h"
#include "ops/ops.h"

namespace trivet::cpu {
namespace {

class ReduceKernel {
 public:
  ReduceKernel(KernelBuilder& b, const Target& target) : b_(b), lanes_(target.lanes) {
    for (const Node& node : b.group().body.nodes()) {
      if (node.role == Role::Reduction) reductions_.emplace_back(&node);
    }
    shape_ = reductions_[0]->operands[0].shape();
    axes_ = reductions_[0]->integers("axes");
    for (int64_t axis = 0; axis < std::ssize(shape_); ++axis) {
      if (shape_[axis] != 1) vector_axis_ = axis;
    }
    along_row_ = std::ranges::count(axes_, vector_axis_) > 0;
    plan_kept_values();
  }

  Dim emit() {
    Dims rows = reductions_[0].shape();
    if (vector_axis_ >= 0) rows[vector_axis_] = ceil_div(rows[vector_axis_], lanes_);
    Dim tasks = product(rows);
    b_.for_tasks(tasks, [&](const Dim& task) {
      Dims row = unflatten(task, rows);
      if (along_row_ || vector_axis_ < 0) {
        emit_row(row, {});
        return;
      }
      const Dim& length = shape_[vector_axis_];
      const Dim begin = b_.let(row[vector_axis_], rows[vector_axis_]) * lanes_;
      const Dim count = length % lanes_ == 0 ? lanes_ : min(length - begin, lanes_);
      b_.for_vectors(begin, count, min(length, lanes_), lanes_,
                     [&](const Dim& position, const Lanes& lanes) {
                       row[vector_axis_] = position;
                       emit_row(row, lanes);
                     });
    });
    return tasks;
  }

 private:
  /// What the sweeps of a row have found so far.
  struct Progress {
    std::map<size_t, loop::Value> totals;
    std::set<size_t> stored;
  };
  using SweepBody = std::function<void(Evaluator&, const Dims&, const Lanes&)>;

  Value node(size_t id) const { return Value(&b_.group().body.nodes()[id]); }
  bool result_is_full() const { return b_.group().domain == shape_; }

  /// Finds the values with an element for each of the row's that more than one sweep needs.
  void plan_kept_values() {
    Values targets;
    for (const Value reduction : reductions_) targets.push_back(reduction->operands[0]);
    if (result_is_full()) targets.push_back(b_.result());
    const Dim slots = product(permute(shape_, axes_)) * (along_row_ ? 1 : lanes_);
    std::set<size_t> earlier;
    for (const Value target : targets) {
      std::set<size_t> seen;
      for (Values open{target}; !open.empty();) {
        const Value x = open.back();
        open.pop_back();
        if (x->role == Role::Reduction || x->role == Role::Leaf || !seen.insert(x->id).second)
          continue;
        if (x->role == Role::View || x.shape() != shape_ || !earlier.contains(x->id)) {
          open.insert(open.end(), x->operands.begin(), x->operands.end());
        } else if (!kept_.contains(x->id)) {
          kept_[x->id] = b_.scratch(x.dtype(), slots);
        }
      }
      earlier.merge(seen);
    }
  }

  void emit_row(const Dims& row, const Lanes& row_lanes) {
    Progress progress;
    for (const Value reduction : reductions_) {
      const Op op = reduction->definition->body->op;
      const loop::Value neutral = b_.constant(identity(op, reduction.dtype()));
      const loop::Value total =
          b_.variable(b_.broadcast(neutral, along_row_ ? lanes_ : row_lanes.count));
      sweep(row, row_lanes, progress,
            [&](Evaluator& evaluator, const Dims& index, const Lanes& lanes) {
              loop::Value x = evaluator.value(reduction->operands[0], index);
              if (along_row_ && lanes.count == 1)
                x = b_.insert(b_.broadcast(neutral, lanes_), 0, x);
              if (along_row_ && lanes.mask) x = b_.apply(Op::Select, {lanes.mask, x, neutral});
              b_.set(total, b_.apply(op, {b_.get(total), x}));
            });
      progress.totals[reduction->id] =
          along_row_ ? b_.fold_lanes(op, b_.get(total)) : b_.get(total);
    }
    if (result_is_full()) {
      sweep(row, row_lanes, progress, [](Evaluator& evaluator, const Dims& index, const Lanes&) {
        evaluator.store_result(index);
      });
    } else {
      with_totals(row_lanes, progress).store_result(row);
    }
  }

  Evaluator with_totals(const Lanes& lanes, const Progress& progress) const {
    Evaluator evaluator(b_, lanes);
    for (const auto& [id, total] : progress.totals) evaluator.provide(node(id), total);
    return evaluator;
  }

  void sweep(const Dims& row, const Lanes& row_lanes, Progress& progress, const SweepBody& body) {
    // A value counts as stored only if every part of the sweep came across it.
    std::set<size_t> missed;
    for_elements(row, row_lanes, [&](const Dims& index, const Lanes& lanes) {
      const Dim position = dot(permute(index, axes_), dense_strides(permute(shape_, axes_)));
      const Dim slot = along_row_ ? position : position * lanes_ + b_.lane(lanes.count);
      Evaluator evaluator = with_totals(lanes, progress);
      for (const size_t id : progress.stored)
        evaluator.provide(node(id), b_.read({kept_[id], slot}, lanes));
      body(evaluator, index, lanes);
      for (const auto& [id, scratch] : kept_) {
        if (const loop::Value x = evaluator.computed(node(id))) {
          b_.write({scratch, slot}, x, lanes);
        } else {
          missed.insert(id);
        }
      }
    });
    for (const auto& [id, scratch] : kept_) {
      if (!missed.contains(id)) progress.stored.insert(id);
    }
  }

  void for_elements(Dims index, const Lanes& row_lanes,
                    const std::function<void(const Dims&, const Lanes&)>& body) {
    ops::Axes scalar_axes = axes_;
    std::erase(scalar_axes, vector_axis_);
    b_.loops(permute(shape_, scalar_axes), [&](const Dims& along) {
      for (size_t i = 0; i < along.size(); ++i) index[scalar_axes[i]] = along[i];
      if (!along_row_) {
        body(index, row_lanes);
        return;
      }
      const Dim& length = shape_[vector_axis_];
      b_.for_vectors(0, length, length, lanes_, [&](const Dim& position, const Lanes& lanes) {
        index[vector_axis_] = position;
        body(index, lanes);
      });
    });
  }

  KernelBuilder& b_;
  int lanes_;
  Values reductions_;
  Dims shape_;  ///< Of the reductions' operands.
  ops::Axes axes_;
  int64_t vector_axis_ = -1;  ///< The last axis that is longer than 1.
  bool along_row_ = false;    ///< Whether a vector holds part of one row, or an element of several.
  std::map<size_t, loop::Value> kept_;  ///< Scratch rows, by node id.
};

}  // namespace

Dim emit_reduce(KernelBuilder& b, const Target& target) { return ReduceKernel(b, target).emit(); }

}  // namespace trivet::cpu
