// The elements of a line along the anchor's axis are dealt out to a few threads. Each copies its
// own from the table, then goes through all of the line's updates in order, and applies those that
// are for its elements. So no atomics are needed, and the result is the same in every run.
#include <algorithm>

#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/kernels/threads.h"
#include "backend/evaluator.h"
#include "ir/primitives/ordering.h"
#include "passes/analysis/estimates.h"

namespace trivet::cuda {
namespace {

/// More owners of a line copy the table sooner, but each has to read all its indices.
constexpr int64_t most_owners = 256;
constexpr int64_t elements_per_owner = 16;

void apply_update(KernelBuilder& b, Value anchor, Dims index, const Dim& owner, int owners) {
  const int64_t axis = anchor->as<attr::Scatter>().axis;
  Evaluator evaluator(b, {});
  loop::Value x = evaluator.value(anchor->operands[2], index);
  const loop::Value target = b.convert(evaluator.value(anchor->operands[1], index), DType::I64);
  index[axis] = evaluator.checked_index(*anchor, target, anchor.dim(axis));
  b.when(b.apply(Op::Equal, {b.index(index[axis] % owners), b.index(owner)}), [&] {
    const Location at = b.locate_result(b.result_index(index));
    if (const std::optional<Op> op = scatter_op(*anchor)) x = b.apply(*op, {b.read(at, {}), x});
    b.write(at, x, {});
  });
}

}  // namespace

Dim emit_scatter(KernelBuilder& b, Value anchor) {
  const int64_t axis = anchor->as<attr::Scatter>().axis;
  const Value updates = anchor->operands[2];
  const Dim copied = overwrites(*anchor) ? 0 : anchor.dim(axis);
  const auto owners = static_cast<int>(
      std::clamp<int64_t>(estimate(copied, most_owners) / elements_per_owner, 1, most_owners));
  Dims threads = anchor.shape();
  threads[axis] = owners;
  return for_threads(b, product(threads), [&](const Dim& item) {
    Dims index = unflatten(item, threads);
    const Dim owner = index[axis];
    const auto copy = [&](const Dim& position) {
      index[axis] = position;
      Evaluator evaluator(b, {});
      evaluator.provide(anchor, Evaluator(b, {}).value(anchor->operands[0], index));
      evaluator.store_result(index);
    };
    if (!overwrites(*anchor)) for_strided(b, owner, owners, copied, copy);
    Dim has_updates = 0;
    for (int64_t i = 0; i < anchor.rank(); ++i) {
      if (i != axis) has_updates = min(has_updates, updates.dim(i) - 1 - index[i]);
    }
    b.comment("Apply those of the line's updates that are for this thread's elements.");
    b.when_holds(has_updates, [&] {
      b.loop(updates.dim(axis), [&](const Dim& position) {
        index[axis] = position;
        apply_update(b, anchor, index, owner, owners);
      });
    });
  });
}

}  // namespace trivet::cuda
