#include "backend/cpu/passes/chain_windows.h"

#include <algorithm>

#include "ir/expr/shape.h"
#include "ir/primitives/builder.h"
#include "ir/primitives/primitives.h"
#include "passes/analysis/codes.h"
#include "passes/analysis/estimates.h"
#include "passes/analysis/patterns.h"

namespace trivet::cpu {
namespace {

/// Overlapping blocks add a twelfth of a convolution's depth or less to each vector's work. Up to
/// this depth, that is less than the vector's way to the last-level cache and back.
constexpr int64_t shallow = 160;
constexpr int64_t pixels_of_one_block = 256;

/// Whether `x` slides a small window over an image's channels, one by one, and each of its
/// positions meets a pixel.
bool is_small_window(Value x) {
  const bool is_depthwise = x->is(prim::conv) && !has_packed_weights(*x) &&
                            x.dim(-1) == x->as<attr::Conv>().groups &&
                            x->operands[0].dim(-1) == x.dim(-1);
  if ((!is_pool(*x) && !is_depthwise) || x.rank() != 4) return false;
  if (x.dtype() != DType::F32 && !are_codes(x)) return false;
  const Window window = Window::of(*x);
  return window.before[0].is_constant() && std::ranges::all_of(std::array{0, 1}, [&](int axis) {
           const Dim& before = window.before[axis];
           const Dim& after = window.after[axis];
           return window.size[axis].value() <= 7 && window.dilations[axis] == 1 &&
                  proves_le(0, min(before, after)) &&
                  proves_le(before + after, window.size[axis] - 1);
         });
}

/// The anchor whose epilogue ends in the materialised value `x`, if only elementwise nodes lie
/// between.
Value anchor_before(Value x, const Materialised& materialised) {
  std::map<size_t, Value> open{{x->id, x}};
  while (!open.empty()) {
    const Value next = open.extract(std::prev(open.end())).mapped();
    if (next != x && materialised.contains(next->id)) continue;
    if (next->role == Role::Anchor) return next;
    if (next->role != Role::Elementwise) continue;
    for (const Value operand : next->operands) open.emplace(operand->id, operand);
  }
  return {};
}

bool pays(Value first, Value second) {
  const bool is_winograd = first->as<attr::Conv>().winograd.has_value();
  if (is_winograd && Window::of(*first).dilations != Dims(2, 1))
    return false;  // Its tiles fill no line buffer.
  if (proves_le(Window::of(*second).size[0], Window::of(*second).strides[0])) return true;
  if (is_winograd) return false;
  const std::vector<int64_t> shape = typical_shape(first);
  const int64_t depth = product(first->definition->body->extents).value();
  return depth <= shallow || shape[1] * shape[2] <= pixels_of_one_block;
}

}  // namespace

void chain_windows(const Graph& graph, Materialised& materialised) {
  const std::vector<int> uses = count_uses(graph);
  for (const Node& node : graph.nodes()) {
    if (node.role != Role::Anchor || !is_small_window(Value(&node))) continue;
    Value image = node.operands[0];
    while (!materialised.contains(image->id) && uses[image->id] == 1 && decoded_codes(image))
      image = image->operands[0];
    if (!materialised.contains(image->id) || uses[image->id] != 1) continue;
    const Value first = anchor_before(image, materialised);
    if (first && first->is(prim::conv) && has_packed_weights(*first) &&
        first->as<attr::Conv>().groups == 1 && pays(first, Value(&node)))
      materialised.erase(image->id);
  }
}

}  // namespace trivet::cpu
