#include "backend/cpu/kernels/row_sweeps.h"

#include <algorithm>

#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

// A batch of rows, and what is kept of them, stay in the first-level cache.
constexpr int64_t elements_per_batch = 3072;
constexpr int64_t most_rows = 8;

}  // namespace

RowSweeps::RowSweeps(KernelBuilder& b, int lanes, const Values& last, Visit prepare)
    : b_(b),
      lanes_(lanes),
      long_vector_(lanes * registers_per_long_vector),
      prepare_(std::move(prepare)),
      reductions_(b.group().nodes_of(Role::Reduction)) {
  shape_ = reductions_[0]->operands[0].shape();
  axes_ = reductions_[0]->as<attr::Axes>().axes;
  for (int64_t axis = 0; axis < std::ssize(shape_); ++axis) {
    if (shape_[axis] != 1) vector_axis_ = axis;
  }
  along_row_ = std::ranges::count(axes_, vector_axis_) > 0;
  if (along_row_)
    batch_ = min(max(elements_per_batch / max(product(kept_shape()), 1), 1), most_rows);
  for (const Value x : reductions_) {
    if (batch_ != 1) saved_totals_[x->id] = b.scratch(x.dtype(), most_rows);
  }
  plan_sweeps();
  plan_kept_values(last);
}

/// Each reduction takes place in the first sweep after those that it needs.
void RowSweeps::plan_sweeps() {
  std::vector<size_t> sweeps_needed;
  for (const Node& x : b_.group().body.nodes()) {
    size_t needed = 0;
    for (const Value operand : x.operands) needed = std::max(needed, sweeps_needed[operand->id]);
    if (x.role == Role::Reduction) {
      sweeps_.resize(std::max(sweeps_.size(), needed + 1));
      sweeps_[needed++].emplace_back(&x);
    }
    sweeps_needed.push_back(needed);
  }
}

Location RowSweeps::slot(size_t id, const Dims& index, const Lanes& lanes) const {
  const Dim position =
      number_ * product(kept_shape()) + dot(permute(index, axes_), dense_strides(kept_shape()));
  return {kept_.at(id), along_row_ ? position : position * lanes_ + b_.lane(lanes.count)};
}

/// Whole vectors, so that no access needs a mask.
Dims RowSweeps::kept_shape() const {
  Dims padded = shape_;
  if (along_row_) padded[vector_axis_] = ceil_div(shape_[vector_axis_], lanes_) * lanes_;
  return permute(padded, axes_);
}

/// Finds the values with an element for each of the row's that more than one sweep needs.
void RowSweeps::plan_kept_values(const Values& last) {
  std::vector<Values> targets;
  for (const Values& reductions : sweeps_) {
    Values& operands = targets.emplace_back();
    for (const Value reduction : reductions) operands.push_back(reduction->operands[0]);
  }
  targets.push_back(last);
  const Dim row_slots = product(kept_shape()) * (along_row_ ? 1 : lanes_);
  const Dim slots = batch_ == 1 ? row_slots : max(row_slots, elements_per_batch);
  std::set<size_t> earlier;
  for (Values& open : targets) {
    std::set<size_t> seen;
    while (!open.empty()) {
      const Value x = open.back();
      open.pop_back();
      const bool is_given =
          x->role == Role::Reduction || x->role == Role::Anchor || x->role == Role::Leaf;
      if (is_given || !seen.insert(x->id).second) continue;
      if (x->role == Role::View || x.shape() != shape_ || !earlier.contains(x->id)) {
        open.insert(open.end(), x->operands.begin(), x->operands.end());
      } else if (!kept_.contains(x->id)) {
        kept_[x->id] = b_.scratch(x.dtype(), slots);
      }
    }
    earlier.merge(seen);
  }
}

void RowSweeps::reduce(const Dim& count, const RowAt& row_at, const Lanes& row_lanes,
                       const std::function<void(const Dims&)>& finish) {
  row_lanes_ = row_lanes;
  totals_.clear();
  stored_.clear();
  for (const Values& reductions : sweeps_)
    for_rows(count, row_at, [&] { sweep_to_reduce(reductions); });
  for_rows(count, row_at, [&] { finish(row_); });
}

void RowSweeps::for_rows(const Dim& count, const RowAt& row_at, const std::function<void()>& body) {
  b_.loop(0, count, batch_, [&](const Dim& number) {
    number_ = number;
    row_ = row_at(number);
    for (auto& [id, total] : totals_) {
      if (batch_ != 1) total = b_.read({saved_totals_.at(id), number}, {});
    }
    body();
  });
}

void RowSweeps::sweep_to_reduce(const Values& reductions) {
  std::vector<Accumulator> totals;
  for (const Value reduction : reductions) totals.push_back(start_total(reduction));
  sweep([&](Evaluator& evaluator, const Dims& index, const Lanes& lanes) {
    for (size_t i = 0; i < reductions.size(); ++i) {
      const loop::Value x = evaluator.value(reductions[i]->operands[0], index);
      along_row_ ? add_along_row(totals[i], reductions[i], x, lanes) : totals[i].add(x);
    }
  });
  for (size_t i = 0; i < reductions.size(); ++i) {
    const size_t id = reductions[i]->id;
    const loop::Value total = totals[i].total();
    totals_[id] = along_row_ ? b_.fold_lanes(reductions[i]->definition->body->op, total) : total;
    if (batch_ != 1) b_.write({saved_totals_.at(id), number_}, totals_[id], {});
  }
}

Accumulator RowSweeps::start_total(Value reduction) const {
  const Op op = reduction->definition->body->op;
  const DType type = reduction.dtype();
  if (!along_row_) return {b_, op, {type, row_lanes_.count}, product(permute(shape_, axes_))};
  if (has_short_rows()) return {b_, op, {type, lanes_}, lines() * 2};
  const Dim terms = lines() * ceil_div(shape_[vector_axis_], long_vector_);
  return {b_, op, {type, long_vector_}, terms, {.folded_lanes = lanes_}};
}

/// An element meets the same lane of the total however long its row is. So the zeros that pad a
/// row change no bit of its sum.
void RowSweeps::add_along_row(const Accumulator& total, Value reduction, loop::Value x,
                              const Lanes& lanes) const {
  const loop::Value neutral =
      b_.constant(identity(reduction->definition->body->op, reduction.dtype()));
  if (lanes.count == 1) x = b_.insert(b_.broadcast(neutral, lanes_), 0, x);
  if (lanes.mask) x = b_.apply(Op::Select, {lanes.mask, x, neutral});
  if (has_short_rows() || lanes.count == long_vector_) return total.add(x);
  static_assert(registers_per_long_vector == 4);
  total.add_quarter(x, lines() != 1);
}

Evaluator RowSweeps::evaluator(const Lanes& lanes) const {
  Evaluator made(b_, lanes);
  for (const auto& [id, total] : totals_) made.provide(node(id), total);
  return made;
}

void RowSweeps::sweep(const Visit& visit) {
  // A value counts as stored only if every part of the sweep came across it.
  std::set<size_t> missed;
  for_elements([&](const Dims& index, const Lanes& lanes) {
    const Lanes all{lanes.count};
    Evaluator here = evaluator(lanes);
    if (prepare_) prepare_(here, index, lanes);
    for (const size_t id : stored_) here.provide(node(id), b_.read(slot(id, index, lanes), all));
    visit(here, index, lanes);
    for (const auto& [id, scratch] : kept_) {
      if (const loop::Value x = here.computed(node(id))) {
        b_.write(slot(id, index, lanes), x, all);
      } else {
        missed.insert(id);
      }
    }
  });
  for (const auto& [id, scratch] : kept_) {
    if (!missed.contains(id)) stored_.insert(id);
  }
}

/// Those that are reduced, and that no vector runs along.
ops::Axes RowSweeps::scalar_axes() const {
  ops::Axes axes = axes_;
  std::erase(axes, vector_axis_);
  return axes;
}

void RowSweeps::for_elements(const std::function<void(const Dims&, const Lanes&)>& body) {
  Dims index = row_;
  const ops::Axes axes = scalar_axes();
  b_.loops(permute(shape_, axes), [&](const Dims& along) {
    for (size_t i = 0; i < along.size(); ++i) index[axes[i]] = along[i];
    if (!along_row_) {
      body(index, row_lanes_);
      return;
    }
    const Dim& length = shape_[vector_axis_];
    const auto at = [&](const Dim& position, const Lanes& lanes) {
      index[vector_axis_] = position;
      body(index, lanes);
    };
    b_.for_long_vectors(length, lanes_, at);
  });
}

}  // namespace trivet::cpu
