#include "backend/cuda/pad_channels.h"

#include <algorithm>

#include "ir/expr/shape.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "support/memory.h"

namespace trivet::cuda {
namespace {

/// A whole copy of float32, and half of one of 16 bits.
constexpr int64_t channels_per_copy = 4;

bool has_ragged_taps(const Node& node) {
  if (!node.is(prim::conv) || !is_gemm(node) || node.as<attr::Conv>().groups != 1) return false;
  const Value weights = node.operands[1];
  const Window& window = Window::of(node);
  return weights->is(prim::constant) && !has_packed_weights(node) && is_float(weights.dtype()) &&
         weights.dim(-2) % channels_per_copy != 0 &&
         !proves_le(product(window.size), product(window.strides));
}

Constant with_zeros(const Constant& weights, int64_t channels) {
  std::vector<int64_t> shape = weights.shape();
  shape.end()[-2] = channels;
  const Tensor zeros(weights.dtype(), shape);
  std::fill_n(static_cast<std::byte*>(zeros.data()), zeros.bytes(), std::byte{});
  return Constant::concatenated({weights, Constant(zeros)}, std::ssize(shape) - 2);
}

}  // namespace

Graph pad_channels(const Graph& graph) {
  return rewrite(graph, [](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!has_ragged_taps(node)) return {};
    const Value x = operands[0];
    const int64_t channels = operands[1].dim(-2).value();
    const int64_t more = round_up(channels, channels_per_copy) - channels;
    const Value wide =
        ops::pad(x, Dims(x.rank(), 0), join(Dims(x.rank() - 1, 0), {more}), ops::scalar_like(x, 0));
    return out.copy(node, {wide, out.constant(with_zeros(operands[1]->constant, more))});
  });
}

}  // namespace trivet::cuda
