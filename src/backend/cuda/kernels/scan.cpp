// A thread takes one line along the anchor's axis. Where lines run along memory, a warp takes one
// instead, 32 elements at a time.
#include "backend/accumulator.h"
#include "backend/cuda/codegen/intrinsics.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/kernels/threads.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"
#include "ir/primitives/attributes.h"

namespace trivet::cuda {

Dim emit_scan(KernelBuilder& b, Value anchor) {
  const int64_t axis = anchor->as<attr::Axis>().axis;
  const Op op = anchor->definition->body->op;
  const DType wide = total_type(op, anchor.dtype());
  const Dim& length = anchor.dim(axis);
  const int team = product(part(anchor.shape(), axis + 1)) == 1 ? warp_size : 1;
  Dims lines = anchor.shape();
  lines[axis] = 1;
  return for_threads(b, product(lines) * team, [&](const Dim& item) {
    const Dim member = item % team;
    Dims index = unflatten(item / team, lines);
    const loop::Value carried = b.variable(b.constant(identity(op, wide)));
    b.loop(ceil_div(length, team), [&](const Dim& step) {
      const Dim position = step * team + member;
      // Past the end, the last element is read again. It reaches only sums that are not stored.
      index[axis] = b.let(min(position, length - 1), length);
      loop::Value prefix = Evaluator(b, {}).value(anchor->operands[0], index);
      loop::Value total = prefix;
      for (int half = 1; half < team; half *= 2) {
        const loop::Value other = shuffle_xor(b, total, half);
        const loop::Value is_upper = b.holds(member / half % 2 - 1);
        prefix = b.apply(Op::Select, {is_upper, b.apply(op, {other, prefix}), prefix});
        total = b.apply(op, {total, other});
      }
      const loop::Value before = b.get(carried);
      b.set(carried, b.apply(op, {before, b.convert(total, wide)}));
      b.when_holds(length - 1 - position, [&] {
        Evaluator evaluator(b, {});
        const loop::Value sum = b.apply(op, {before, b.convert(prefix, wide)});
        evaluator.provide(anchor, b.convert(sum, anchor.dtype()));
        evaluator.store_result(index);
      });
    });
  });
}

}  // namespace trivet::cuda
