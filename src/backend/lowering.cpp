#include "backend/lowering.h"

#include "ir/primitives/builder.h"

namespace trivet {

GroupKernel write_kernel(const PlacedGroup& placed, bool fast_math,
                         const std::function<EmittedKernel(KernelBuilder&)>& emit) {
  KernelBuilder b(placed, fast_math);
  const Dim points = product(placed.group.domain);
  const auto [name, tasks] = points == 0 ? EmittedKernel{"empty", 0} : emit(b);
  // An empty result has no tasks, whatever its other sizes are, so no kernel template has to think
  // of it.
  GroupKernel made = std::move(b).finish_group(tasks * min(points, 1));
  made.kernel.name = name;
  made.kernel.flushes_denormals = fast_math;
  loop::verify(made.kernel);
  return made;
}

bool is_window(Value anchor) {
  if (!anchor->is(prim::conv)) return !anchor->is(prim::matmul);
  return !has_packed_weights(*anchor) && !anchor->as<attr::Conv>().winograd &&
         anchor->operands[1].dim(-2) == 1;
}

}  // namespace trivet
