#include "backend/cpu/kernels/templates.h"
#include "backend/evaluator.h"
#include "backend/inner_axes.h"
#include "ir/expr/shape.h"
#include "passes/analysis/codes.h"

namespace trivet::cpu {
namespace {

/// Long rows are cut into tasks of this many elements.
constexpr int64_t task_elements = 4096;

/// Whether the result is a picture's codes, whose few channels come to lie side by side.
bool interleaves_channels(const KernelBuilder& b, int64_t first_inner) {
  const Group& group = b.group();
  const Dims& shape = group.domain;
  if (!are_codes(b.result()) || shape.size() < 3 || first_inner + 1 != std::ssize(shape))
    return false;
  if (!shape.back().is_constant() || shape.back().value() > 4 || !group.maxima.empty())
    return false;
  const Dims index = variables(shape);
  const auto address = [&](const Dims& point) {
    return b.locate_result(b.result_index(point)).address;
  };
  return address(index) - address(join(part(index, 0, -2), {0, 0})) ==
         index.end()[-2] * shape.back() + index.back();
}

/// Vectors run along the pixels of each channel, and are then interleaved in registers.
Dim emit_interleaved(KernelBuilder& b) {
  const Dims& shape = b.group().domain;
  const Dims lines = part(shape, 0, -2);
  const int channels = static_cast<int>(shape.back().value());
  const auto store = [&](const Dims& line, const Dim& first, int count) {
    loop::Value all = b.constant(make_integer(b.result().dtype(), 0), count * channels);
    for (int c = 0; c < channels; ++c) {
      const Dims index = b.result_index(join(line, {first + b.lane(count), c}));
      const loop::Value plane = b.broadcast(Evaluator(b, {count}).value(b.result(), index), count);
      for (int i = 0; i < count; ++i) all = b.insert(all, i * channels + c, b.extract(plane, i));
    }
    const Location at = b.locate_result(b.result_index(join(line, {first, 0})));
    b.store(b.offset(at.buffer, at.address), all);
  };
  constexpr int lanes = 16;
  const Dim& width = shape.end()[-2];
  b.for_tasks(product(lines), [&](const Dim& task) {
    const Dims line = unflatten(task, lines);
    b.loop(width / lanes, [&](const Dim& v) { store(line, v * lanes, lanes); });
    b.loop(width / lanes * lanes, width, width, [&](const Dim& x) {
      for (int c = 0; c < channels; ++c) Evaluator(b, {}).store_result(join(line, {x, c}));
    });
  });
  return product(lines);
}

}  // namespace

Dim emit_elementwise(KernelBuilder& b, const Cpu& target) {
  const int64_t first = first_inner_axis(b);
  if (interleaves_channels(b, first)) return emit_interleaved(b);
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
