#include "backend/cpu/kernels/templates.h"
#include "backend/evaluator.h"
#include "backend/inner_axes.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

/// Long rows are cut into tasks of this many elements.
constexpr int64_t task_elements = 4096;

}  // namespace

Dim emit_elementwise(KernelBuilder& b, const Cpu& target) {
  const int64_t first = first_inner_axis(b);
  const Dims outer = part(b.group().domain, 0, first);
  const Dims inner = part(b.group().domain, first);
  const Dim length = product(inner);
  const Dim pieces = ceil_div(length, task_elements);
  Dim tasks = product(outer) * pieces;
  b.for_tasks(tasks, [&](const Dim& task) {
    const Dims row = unflatten(task / pieces, outer);
    const Dim begin = b.let(task % pieces, pieces) * task_elements;
    b.for_vectors(begin, min(length - begin, task_elements), min(length, task_elements),
                  target.lanes(), [&](const Dim& position, const Lanes& lanes) {
                    Evaluator(b, lanes).store_result(join(row, unflatten(position, inner)));
                  });
  });
  return tasks;
}

}  // namespace trivet::cpu
