#include "backend/cuda/lower.h"

#include "backend/cuda/codegen/intrinsics.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/gemm.h"
#include "backend/lowering.h"
#include "ir/primitives/ordering.h"

namespace trivet::cuda {
namespace {

/// Biases and scales are read late, and would each cost a trip to the GPU's memory then.
void prefetch_small_constants(KernelBuilder& b) {
  constexpr int64_t most_bytes = 16 << 10;
  const Group& group = b.group();
  for (size_t i = 0; i < group.inputs.size(); ++i) {
    const Value x = group.inputs[i];
    if (!x->is(prim::constant)) continue;
    const int64_t bytes = x->constant.size() * static_cast<int64_t>(size_of(x.dtype()));
    if (bytes > most_bytes) continue;
    const Location start = *b.locate(group.body.inputs()[i].value, Dims(x.rank(), 0));
    prefetch_together(b, b.offset(start.buffer, start.address), bytes);
  }
}

EmittedKernel emit(KernelBuilder& b, const Gpu& gpu) {
  prefetch_small_constants(b);
  const Values anchors = b.group().nodes_of(Role::Anchor);
  if (b.group().is_attention()) return {"attention", emit_attention(b, gpu)};
  if (!anchors.empty() && is_gemm(*anchors[0]) && Gemm(anchors[0]).points == 1)
    return {"gemm", emit_gemm(b, gpu, anchors[0])};
  // The kernel templates below have nothing to do before their inputs are ready.
  admit_next_kernel(b);
  await_earlier_kernels(b);
  if (!b.group().nodes_of(Role::Reduction).empty()) return {"reduce", emit_reduce(b, gpu)};
  if (!anchors.empty()) {
    const Value anchor = anchors[0];
    if (anchor->is(prim::sorted_places)) return {"sort", emit_sort(b, anchor)};
    if (is_scan(*anchor)) return {"scan", emit_scan(b, anchor)};
    if (is_scatter(*anchor)) return {"scatter", emit_scatter(b, anchor)};
    if (is_window(anchor)) return {"window", emit_window(b, anchor)};
  }
  return {"elementwise", emit_elementwise(b)};
}

}  // namespace

GroupKernel lower(const PlacedGroup& placed, const Gpu& gpu, bool fast_math) {
  return write_kernel(placed, fast_math, [&](KernelBuilder& b) { return emit(b, gpu); });
}

}  // namespace trivet::cuda
