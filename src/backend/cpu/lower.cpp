#include "backend/cpu/lower.h"

#include <algorithm>

#include "backend/cpu/kernels/templates.h"
#include "backend/gemm.h"
#include "backend/lowering.h"
#include "backend/partitions.h"
#include "ir/primitives/ordering.h"

namespace trivet::cpu {
namespace {

/// The passes do that only for a GPU, but text IR can.
bool widens_its_input(Value anchor) {
  return is_half(anchor->operands[0].dtype()) && anchor.dtype() == DType::F32;
}

EmittedKernel emit(KernelBuilder& b, const Target& target) {
  if (std::ranges::any_of(b.group().nodes_of(Role::Anchor), widens_its_input))
    return {"elementwise", emit_elementwise(b, target)};
  if (b.group().is_attention()) return {"attention", emit_attention(b, target)};
  if (!b.group().nodes_of(Role::Reduction).empty()) return {"reduce", emit_reduce(b, target)};
  if (const Values anchors = b.group().nodes_of(Role::Anchor); !anchors.empty()) {
    const Value anchor = anchors[0];
    if (anchor->is(prim::sorted_places)) return {"sort", emit_sort(b, anchor)};
    if (is_ordering(*anchor)) return {"lines", emit_scan_or_scatter(b, target, anchor)};
    if (can_gemm(b, target, anchor)) {
      return {Gemm(anchor).points > 1 ? "winograd" : "gemm", emit_gemm(b, target, anchors)};
    }
    if (is_window(anchor)) return {"window", emit_window(b, target, anchor)};
  }
  const std::vector<Dims> cuts = find_partitions(b.group());
  if (std::ranges::any_of(cuts, [](const Dims& along) { return along.size() > 2; }))
    return {"partitioned", emit_partitioned(b, target, cuts)};
  return {"elementwise", emit_elementwise(b, target)};
}

}  // namespace

GroupKernel lower(const PlacedGroup& placed, const Target& target, bool fast_math) {
  return write_kernel(placed, fast_math, [&](KernelBuilder& b) { return emit(b, target); });
}

}  // namespace trivet::cpu
