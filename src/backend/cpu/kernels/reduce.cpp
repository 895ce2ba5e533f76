// A task takes one row, or one vector of neighbouring rows. After the reductions it sweeps the row
// once more, for the results that are as large as the row.
#include "backend/cpu/kernels/row_sweeps.h"
#include "backend/cpu/kernels/templates.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

/// Fewer tasks than this are not traded for wider ones.
constexpr int64_t least_tasks = 4;

/// How many neighbouring rows to sum up at once, as a global pool does. With several registers, the
/// sums do not wait for each other, and a sweep uses all of each cache line that it loads.
int rows_at_once(Value reduction, int lanes) {
  const Dim& length = reduction.dim(-1);  // It is 1 if the vectors run along a row.
  for (int width = lanes * registers_per_long_vector; width > lanes; width /= 2) {
    const bool pays = width * sizeof(float) <= cache_line || proves_le(least_tasks * width, length);
    if (length % width == 0 && pays) return width;
  }
  return lanes;
}

/// Those of the group's results that have an element for each point of `shape`.
Values results_over(const KernelBuilder& b, const Dims& shape) {
  Values found;
  if (b.group().domain == shape) found.push_back(b.result());
  for (const NamedValue& side : b.side_results()) {
    if (side.value.shape() == shape) found.push_back(side.value);
  }
  return found;
}

/// Stores the results of a row, or of a vector of neighbouring rows.
using Store = std::function<void(const Dims&, const Lanes&)>;

/// A task is a row, and a call takes its tasks in batches.
Dim for_rows(KernelBuilder& b, RowSweeps& sweeps, const Store& store) {
  Dim tasks = product(sweeps.summary_shape());
  const auto [first, end] = b.task_range(tasks);
  const Dim& batch = sweeps.batch();
  b.loop(0, ceil_div(end - first, batch), tasks, [&](const Dim& number) {
    const Dim start = b.let(first + number * batch, tasks);
    const auto row_at = [&](const Dim& i) {
      return unflatten(b.let(start + i, tasks), sweeps.summary_shape());
    };
    sweeps.reduce(batch == 1 ? 1 : min(end - start, batch), row_at, {},
                  [&](const Dims& row) { store(row, {}); });
  });
  return tasks;
}

Dim for_vectors_of_rows(KernelBuilder& b, RowSweeps& sweeps, int width, const Store& store) {
  const int64_t axis = sweeps.vector_axis();
  const Dim& length = sweeps.shape()[axis];
  Dims vectors = sweeps.summary_shape();
  vectors[axis] = ceil_div(length, width);
  b.for_tasks(product(vectors), [&](const Dim& task) {
    Dims row = unflatten(task, vectors);
    const Dim begin = b.let(row[axis], vectors[axis]) * width;
    const Dim count = length % width == 0 ? width : min(length - begin, width);
    b.for_vectors(
        begin, count, min(length, width), width, [&](const Dim& position, const Lanes& lanes) {
          row[axis] = position;
          sweeps.reduce(
              1, [&](const Dim&) { return row; }, lanes, [&](const Dims&) { store(row, lanes); });
        });
  });
  return product(vectors);
}

}  // namespace

Dim emit_reduce(KernelBuilder& b, const Cpu& target) {
  const Value reduction = b.group().nodes_of(Role::Reduction)[0];
  const Dims& full = reduction->operands[0].shape();
  const Values of_rows = results_over(b, full);
  const int width = of_rows.empty() ? rows_at_once(reduction, target.lanes()) : target.lanes();
  RowSweeps sweeps(b, width, of_rows);
  const auto store = [&](const Dims& row, const Lanes& lanes) {
    if (reduction.shape() != full) sweeps.evaluator(lanes).store_results(reduction.shape(), row);
    if (of_rows.empty()) return;
    sweeps.sweep([&](Evaluator& evaluator, const Dims& index, const Lanes&) {
      evaluator.store_results(full, index);
    });
  };
  const bool has_lanes_of_rows = !sweeps.along_row() && sweeps.vector_axis() >= 0;
  return has_lanes_of_rows ? for_vectors_of_rows(b, sweeps, width, store)
                           : for_rows(b, sweeps, store);
}

}  // namespace trivet::cpu
