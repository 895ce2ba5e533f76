// A sum over a window acts on each channel alone, and a 1x1 convolution on each pixel alone, so
// either can come first. A pool can also come before a concat of channels.
#include "passes/optimize/move_pools.h"

#include <bit>
#include <cmath>

#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

/// A pool loads each term that it adds, so a microkernel does this many multiply-adds meanwhile.
constexpr int64_t cost_of_a_tap = 2;

bool is_unpadded(const Window& window) {
  const Dims none(window.size.size(), 0);
  return window.before == none && window.after == none;
}

bool mixes_only_channels(Value x) {
  if (!x->is(prim::conv) || !is_gemm(*x) || x.dtype() != DType::F32 ||
      !x->operands[1]->is(prim::constant))
    return false;
  const Window window = Window::of(*x);
  return product(window.size) == 1 && product(window.strides) == 1 && is_unpadded(window);
}

/// The multiply-adds that are saved for each pixel of the result, if the pool comes first.
Dim gain_by_pooling_first(const Node& pool, Value conv) {
  const Dim pixels = product(part(pool.operands[0].shape(), 1, -1));
  const Dim pooled = product(part(Value(&pool).shape(), 1, -1));
  const bool is_known = pixels.is_constant() && pooled.is_constant() && pooled != 0;
  const Dim shrinking = is_known ? pixels / pooled : product(Window::of(pool).strides);
  const Dim& in = conv->operands[0].dim(-1);
  const Dim& out = conv.dim(-1);
  return (shrinking - 1) * (in / conv->as<attr::Conv>().groups) * out +
         cost_of_a_tap * product(Window::of(pool).size) * (out - in);
}

/// An infinite weight times a sum is infinite, where the sum of the matmuls may be a NaN.
bool has_finite_weights(const Node& conv) {
  return std::isfinite(conv.operands[1]->constant.bound());
}

/// Whether `x` is the same in all channels of a pixel.
bool is_per_pixel(Value x) {
  return x->is(prim::broadcast) && (x->operands[0].rank() == 0 || x->operands[0].dim(-1) == 1);
}

class PoolMover {
 public:
  explicit PoolMover(const Graph& graph)
      : uses_(count_uses(graph)), is_layer_(find_layer_results(graph)), made_(uses_.size()) {}

  Value operator()(Graph& out, const Node& node, const Values& operands) {
    for (size_t i = 0; i < operands.size(); ++i) made_[node.operands[i]->id] = operands[i];
    if (node.is(prim::pool(Op::Add))) return pool_first(out, node);
    if (node.is(prim::pool(Op::Max))) return pool_parts(out, node);
    return mixes_only_channels(Value(&node)) ? convolve_first(out, node) : Value();
  }

 private:
  /// Each part's pool can then be fused with the layer that makes it. A sum is left alone, since
  /// the division after it would need a kernel.
  Value pool_parts(Graph& out, const Node& pool) const {
    const Value x = pool.operands[0];
    if (!x->is(prim::concat) || x->as<attr::Concat>().axis != x.rank() - 1 || uses_[x->id] != 1)
      return {};
    Values parts;
    for (const Value part : x->operands) {
      if (!is_layer_[part->id] || uses_[part->id] != 1) return {};
      parts.push_back(out.copy(pool, {made(part)}));
    }
    out.set_source(x->source);
    return out.copy(*x, parts);
  }

  /// For a pool of a convolution, which may have a bias.
  Value pool_first(Graph& out, const Node& pool) const {
    const Value x = pool.operands[0];
    const bool has_bias = elementwise_op(*x) == Op::Add && row_constant(x->operands[1]);
    const Value conv = has_bias ? x->operands[0] : x;
    if (!mixes_only_channels(conv) || uses_[x->id] != 1 || uses_[conv->id] != 1) return {};
    // At the border, the bias would be added fewer times.
    if (has_bias && !is_unpadded(Window::of(pool))) return {};
    if (!proves_le(1, gain_by_pooling_first(pool, conv)) || !has_finite_weights(*conv)) return {};
    // A sum of huge inputs could overflow before the weights shrink it. A power of two is exact.
    const int64_t taps = product(Window::of(pool).size).value();
    const auto room = static_cast<double>(std::bit_ceil<uint64_t>(taps));
    const Value pooled = out.copy(pool, {made(conv->operands[0]) * (1 / room)});
    out.set_source(conv->source);
    const Value y = out.copy(*conv, {pooled, made(conv->operands[1])}) * room;
    return has_bias ? y + made(row_constant(x->operands[1])) * static_cast<double>(taps) : y;
  }

  /// For a convolution of a pool, which may be divided by the number of its taps.
  Value convolve_first(Graph& out, const Node& conv) const {
    const Value x = conv.operands[0];
    const std::optional<Op> op = elementwise_op(*x);
    const bool is_mean = (op == Op::Div || op == Op::Mul) && is_per_pixel(x->operands[1]);
    const Value pool = is_mean ? x->operands[0] : x;
    if (!pool->is(prim::pool(Op::Add)) || uses_[x->id] != 1 || uses_[pool->id] != 1) return {};
    if (!proves_le(gain_by_pooling_first(*pool, Value(&conv)), -1) || !has_finite_weights(conv))
      return {};
    const Value mixed = out.copy(conv, {made(pool->operands[0]), made(conv.operands[1])});
    out.set_source(pool->source);
    const Value y = out.copy(*pool, {mixed});
    return is_mean ? ops::apply(*op, {y, made(x->operands[1]->operands[0])}) : y;
  }

  Value made(Value old) const { return made_[old->id]; }

  std::vector<int> uses_;
  std::vector<bool> is_layer_;
  Values made_;  ///< By the id of an old node, once one of its users has been visited.
};

}  // namespace

Graph move_pools(const Graph& graph) { return rewrite(graph, PoolMover(graph)); }

}  // namespace trivet
