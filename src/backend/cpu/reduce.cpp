// A task takes one row, or one vector of neighbouring rows. After the reductions it sweeps the row
// once more, if the result is as large as the row.
#include "backend/cpu/row_sweeps.h"
#include "backend/cpu/skeletons.h"

namespace trivet::cpu {

Dim emit_reduce(KernelBuilder& b, const Target& target) {
  const int width = target.lanes;
  const bool result_is_full =
      b.group().domain == b.group().nodes_of(Role::Reduction)[0]->operands[0].shape();
  RowSweeps sweeps(b, width, result_is_full ? b.result() : Value());
  const auto emit_row = [&](const Dims& row, const Lanes& lanes) {
    sweeps.reduce(row, lanes);
    if (!result_is_full) return sweeps.evaluator(lanes).store_result(row);
    sweeps.sweep([](Evaluator& evaluator, const Dims& index, const Lanes&) {
      evaluator.store_result(index);
    });
  };

  const int64_t axis = sweeps.vector_axis();
  Dims rows = sweeps.summary_shape();
  if (axis >= 0) rows[axis] = ceil_div(rows[axis], width);
  b.for_tasks(product(rows), [&](const Dim& task) {
    Dims row = unflatten(task, rows);
    if (sweeps.along_row() || axis < 0) return emit_row(row, {});
    const Dim& length = sweeps.shape()[axis];
    const Dim begin = b.let(row[axis], rows[axis]) * width;
    const Dim count = length % width == 0 ? width : min(length - begin, width);
    b.for_vectors(begin, count, min(length, width), width,
                  [&](const Dim& position, const Lanes& lanes) {
                    row[axis] = position;
                    emit_row(row, lanes);
                  });
  });
  return product(rows);
}

}  // namespace trivet::cpu
