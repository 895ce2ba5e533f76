#include "backend/backend.h"

#include "backend/gemm.h"
#include "backend/pack_weights.h"
#include "ir/expr/shape.h"
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/ordering.h"

namespace trivet {

void verify_lowered(const Graph& graph, const Backend& backend, int level) {
  for_all_nodes(graph, [&](const Node& node) {
    verify_that(
        !is_lowered(node) || (!is_in_place(node) && !overwrites(node) && backend.takes(node)), node,
        "has a form that its back end does not take");
    verify_that(level < 2 || !can_pack(node, backend), node, "has weights that are not packed");
    // A BlockFormat suits every kernel.
    if (!has_packed_weights(node) || node.is(prim::block_matmul)) return;
    const Gemm gemm{Value(&node)};
    verify_that(backend.has_gemm_for(node) && gemm.weights()->is(prim::constant) &&
                    backend.panel_shape(node) == PanelShape{gemm.panel_width(), gemm.kr()},
                node, "has weights that are packed for another kernel");
  });
}

GroupKernel write_kernel(const PlacedGroup& placed, const Backend& backend,
                         const Numerics& numerics) {
  KernelBuilder b(placed, numerics);
  const Dim points = product(placed.group.domain);
  const auto [name, tasks] = points == 0 ? EmittedKernel{"empty", 0} : backend.emit(b);
  // An empty result has no tasks, whatever its other sizes are, so no kernel template has to think
  // of it.
  GroupKernel made = std::move(b).finish_group(tasks * min(points, 1));
  if (made.prelude) made.prelude->is_used = made.prelude->is_used * min(points, 1);
  made.kernel.name = name;
  made.kernel.flushes_denormals = numerics.fast_math;
  loop::verify(made.kernel);
  return made;
}

}  // namespace trivet
