// A team of threads takes one row, or one vector of neighbouring rows, and combines its members'
// totals by shuffles and then through shared memory. A short row is read once, and stays in the
// team's registers. A long one is read again for each reduction, and for the result.
#include <algorithm>
#include <bit>
#include <set>

#include "backend/accumulator.h"
#include "backend/cuda/codegen/intrinsics.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/kernels/threads.h"
#include "backend/evaluator.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/estimates.h"
#include "support/memory.h"

namespace trivet::cuda {
namespace {

/// A block of this many leaves each thread 128 registers.
constexpr int64_t largest_block = 512;
/// Of each value that a later sweep needs.
constexpr int64_t most_kept_elements = 16;
/// So many threads on each multiprocessor hide the latency of memory.
constexpr int64_t busy_threads = 1024;

struct Teams {
  int members = 1;
  int per_block = 1;
  /// Whether a team's members are neighbouring threads. If not, neighbouring teams are.
  bool adjacent = true;

  int threads() const { return members * per_block; }
  int stride() const { return adjacent ? 1 : per_block; }
  int members_per_warp() const { return std::clamp(warp_size / stride(), 1, members); }
  int warps_per_team() const { return members / members_per_warp(); }
};

int power_of_two_from(int64_t n) { return static_cast<int>(std::bit_ceil<uint64_t>(n)); }

/// A member takes one item as long as the GPU has threads to spare, since then only latency
/// counts.
Teams choose_teams(const Gpu& gpu, int64_t rows, int64_t items, bool along_row) {
  const int64_t spare = ceil_div(gpu.multiprocessors * busy_threads, rows);
  if (!along_row) {
    const int members = power_of_two_from(std::min({items, spare, largest_block / 2}));
    return {members, std::max(2 * small_block / members, 2), false};
  }
  const int64_t wanted = std::min({items, std::max(spare, ceil_div(items, 4)), largest_block});
  const int members = wanted <= warp_size ? power_of_two_from(wanted)
                                          : static_cast<int>(round_up(wanted, warp_size));
  return {members, std::max(small_block / members, 1), true};
}

class ReduceKernel {
 public:
  ReduceKernel(KernelBuilder& b, const Gpu& gpu)
      : b_(b),
        reductions_(b.group().nodes_of(Role::Reduction)),
        rows_(reductions_[0]->operands[0].shape()),
        result_is_full_(b.group().domain == rows_),
        items_(rows_.size(), 1) {
    for (int64_t axis = 0; axis < std::ssize(rows_); ++axis) {
      if (rows_[axis] != 1) vector_axis_ = axis;
    }
    if (vector_axis_ >= 0) {
      lanes_ = lanes_for(b, rows_[vector_axis_]);
      rows_[vector_axis_] = rows_[vector_axis_] / lanes_;
    }
    for (const int64_t axis : reductions_[0]->as<attr::Axes>().axes) {
      std::swap(rows_[axis], items_[axis]);
      along_row_ = along_row_ || axis == vector_axis_;
    }
    teams_ = choose_teams(gpu, estimate(product(rows_), 1),
                          estimate(product(items_), typical::row_length), along_row_);
  }

  Dim emit() {
    Dim blocks = ceil_div(product(rows_), teams_.per_block);
    const Dim thread = b_.thread(teams_.threads());
    member_ = teams_.adjacent ? thread % teams_.members : thread / teams_.per_block;
    team_ = teams_.adjacent ? thread / teams_.members : thread % teams_.per_block;
    const Dim row = b_.task(blocks) * teams_.per_block + team_;
    row_ = unflatten(last_or(row, product(rows_)), rows_);
    keep_short_row();
    for (const Value reduction : reductions_) reduce(reduction);
    b_.comment("The epilogue.");
    b_.when_holds(product(rows_) - 1 - row, [&] { store_result(); });
    return blocks;
  }

 private:
  /// What a member has of the row in one step.
  struct Part {
    Evaluator evaluator;
    Dims index;
    Dim room;  ///< Negative if the row has ended, and this is its last item again.
  };

  /// Threads without work repeat another's, so that they all reach each shuffle and barrier.
  Dim last_or(const Dim& i, const Dim& count) { return b_.let(min(i, count - 1), count); }

  Dims index_of(const Dim& item, int lanes) {
    Dims index = unflatten(item, items_);
    for (size_t i = 0; i < index.size(); ++i) index[i] = index[i] + row_[i];
    if (vector_axis_ >= 0) index[vector_axis_] = index[vector_axis_] * lanes_ + b_.lane(lanes);
    return index;
  }

  Evaluator new_evaluator(int lanes) {
    Evaluator made(b_, {lanes});
    for (const auto& [reduction, total] : totals_) made.provide(reduction, total);
    return made;
  }

  void keep_short_row() {
    const Dim items = product(items_);
    const Dim steps = ceil_div(items, teams_.members);
    if (!steps.is_constant() || steps.value() * lanes_ > most_kept_elements) return;
    for (int64_t step = 0; step < steps.value(); ++step) {
      const Dim item = step * teams_.members + member_;
      Part& part = kept_.emplace_back(
          Part{new_evaluator(lanes_), index_of(last_or(item, items), lanes_), items - 1 - item});
      std::set<size_t> seen;
      if (result_is_full_)
        load_ahead(part.evaluator, b_.result(), b_.result_index(part.index), seen);
    }
  }

  /// Evaluates what `x` needs beside the totals, such as a layer norm's scale, so that those loads
  /// do not wait for the reductions.
  void load_ahead(Evaluator& evaluator, Value x, const Dims& index, std::set<size_t>& seen) {
    if (!seen.insert(x->id).second) return;
    if (!needs_totals_[x->id]) {
      evaluator.value(x, index);
    } else if (x->role == Role::View) {
      const Definition& view = *x->definition;
      load_ahead(evaluator, x->operands[0], substitute(view.body->dims, pair_up(view.index, index)),
                 seen);
    } else if (x->role == Role::Elementwise) {
      for (const Value operand : x->operands) load_ahead(evaluator, operand, index, seen);
    }
  }

  static std::vector<bool> find_users_of_totals(const Graph& body) {
    std::vector<bool> found;
    for (const Node& node : body.nodes()) {
      found.push_back(node.role == Role::Reduction ||
                      std::ranges::any_of(node.operands, [&](Value x) { return found[x->id]; }));
    }
    return found;
  }

  void sweep(const std::function<void(Part&)>& visit) {
    for (Part& part : kept_) visit(part);
    if (!kept_.empty()) return;
    for_strided(b_, member_, teams_.members, product(items_), [&](const Dim& item) {
      Part part{new_evaluator(lanes_), index_of(item, lanes_), 0};
      visit(part);
    });
  }

  void reduce(Value reduction) {
    const Op op = reduction->definition->body->op;
    b_.comment(fmt::format("Reduce by {}, in teams of {} threads.", op, teams_.members));
    const loop::Value neutral = b_.constant(identity(op, reduction.dtype()), lanes_);
    const Accumulator sum(b_, op, neutral.type, ceil_div(product(items_), teams_.members),
                          {.folded_lanes = along_row_ ? 1 : lanes_});
    sweep([&](Part& part) {
      loop::Value x = part.evaluator.value(reduction->operands[0], part.index);
      if (!proves_le(0, part.room)) x = b_.apply(Op::Select, {b_.holds(part.room), x, neutral});
      sum.add(x);
    });
    const loop::Value total = fold_warps(
        op, fold_threads(b_, op, sum.total(), teams_.members_per_warp(), teams_.stride()));
    totals_.emplace_back(reduction, total);
    for (Part& part : kept_) part.evaluator.provide(reduction, total);
  }

  loop::Value fold_warps(Op op, const loop::Value& x) {
    const int warps = teams_.warps_per_team();
    if (warps == 1) return x;
    // Two buffers take turns, so one barrier for each reduction is enough.
    loop::Value& buffer = exchanges_.at(totals_.size() % 2);
    const int lanes = x.type.lanes;
    if (!buffer) buffer = b_.shared(DType::U64, int64_t{warps} * teams_.per_block * lanes);
    const auto slot = [&](const Dim& warp) {
      return b_.offset(b_.bitcast(buffer, x.type.element),
                       (warp * teams_.per_block + team_) * lanes);
    };
    b_.when_holds(-(member_ % teams_.members_per_warp()),
                  [&] { b_.store(slot(member_ / teams_.members_per_warp()), x); });
    barrier(b_);
    loop::Value total = b_.load(slot(0), lanes);
    for (int warp = 1; warp < warps; ++warp)
      total = b_.apply(op, {total, b_.load(slot(warp), lanes)});
    return total;
  }

  void store_result() {
    if (result_is_full_) {
      return sweep([&](Part& part) {
        b_.when_holds(part.room, [&] { part.evaluator.store_result(part.index); });
      });
    }
    const int lanes = along_row_ ? 1 : lanes_;
    b_.when_holds(-member_, [&] { new_evaluator(lanes).store_result(index_of(0, lanes)); });
  }

  KernelBuilder& b_;
  Values reductions_;
  std::vector<bool> needs_totals_ = find_users_of_totals(b_.group().body);
  /// The operands' shape in vectors, with 1 for each axis that is reduced.
  Dims rows_;
  bool result_is_full_;
  Dims items_;                ///< The same, with 1 for each axis that is not.
  int64_t vector_axis_ = -1;  ///< The last axis that is longer than 1.
  bool along_row_ = false;    ///< Whether that axis is reduced.
  int lanes_ = 1;
  Teams teams_;

  Dim member_;
  Dim team_;  ///< Within the block.
  Dims row_;
  std::vector<Part> kept_;
  std::vector<std::pair<Value, loop::Value>> totals_;
  std::array<loop::Value, 2> exchanges_;
};

}  // namespace

Dim emit_reduce(KernelBuilder& b, const Gpu& gpu) { return ReduceKernel(b, gpu).emit(); }

}  // namespace trivet::cuda
