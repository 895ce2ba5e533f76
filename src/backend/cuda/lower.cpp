#include "backend/cuda/lower.h"

#include "backend/cuda/intrinsics.h"
#include "backend/cuda/skeletons.h"
#include "backend/lowering.h"
#include "ops/ordering.h"

namespace trivet::cuda {
namespace {

Skeleton emit(KernelBuilder& b, const Gpu& gpu) {
  // The skeletons below have nothing to do before their inputs are ready.
  admit_next_kernel(b);
  await_earlier_kernels(b);
  if (!b.group().nodes_of(Role::Reduction).empty()) return {"reduce", emit_reduce(b, gpu)};
  if (const Values anchors = b.group().nodes_of(Role::Anchor); !anchors.empty()) {
    const Value anchor = anchors[0];
    if (anchor->is(prim::sorted_places)) return {"sort", emit_sort(b, anchor)};
    if (is_scan(*anchor)) return {"scan", emit_scan(b, anchor)};
    if (is_scatter(*anchor)) return {"scatter", emit_scatter(b, anchor)};
    if (is_window(anchor)) return {"window", emit_window(b, anchor)};
  }
  return {"map", emit_map(b)};
}

}  // namespace

GroupKernel lower(const PlacedGroup& placed, const Gpu& gpu, bool fast_math) {
  return write_kernel(placed, fast_math, [&](KernelBuilder& b) { return emit(b, gpu); });
}

}  // namespace trivet::cuda
