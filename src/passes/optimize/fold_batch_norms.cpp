#include "passes/optimize/fold_batch_norms.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/codes.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

/// A scaled weight can overflow where the scaled result would not. Most scales shrink them, and
/// then the weights need not be read.
bool may_overflow(const Constant& weights, const Tensor& scales) {
  const float scale = Constant(scales).bound();
  return scale > 1 && !std::isfinite(weights.bound() * scale);
}

/// The finite number that `x` holds in each column, if it is constant and varies along no other
/// axis.
std::optional<Tensor> column_values(Value x) {
  const Dim& columns = x.dim(-1);
  x = row_constant(x);
  if (!x || !columns.is_constant()) return std::nullopt;
  const Tensor given = x->constant.load();
  Tensor values(DType::F32, {columns.value()});
  for (int64_t i = 0; i < values.size(); ++i) {
    const float value = given.values<float>()[given.size() == 1 ? 0 : i];
    if (!std::isfinite(value)) return std::nullopt;
    values.values<float>()[i] = value;
  }
  return values;
}

Tensor combine(Op op, const Tensor& a, const Tensor& b) {
  const Tensor result(DType::F32, a.shape());
  for (int64_t i = 0; i < a.size(); ++i) {
    write_element(result, i, compute(op, std::array{read_element(a, i), read_element(b, i)}));
  }
  return result;
}

/// Whether it is a depthwise layer on codes that have not been scaled.
bool sums_codes(const Node& layer) {
  const Value x = layer.operands[0];
  return !is_gemm(layer) && decoded_codes(x) && elementwise_op(*x) != Op::Mul;
}

/// A matmul or convolution with constant weights, plus a bias for each column.
struct Layer {
  Value anchor;
  std::optional<Tensor> bias;
};

class ScaleFolder {
 public:
  explicit ScaleFolder(const Graph& graph) : uses_(count_uses(graph)) {}

  Value operator()(Graph& out, const Node& node, const Values& operands) {
    const std::optional<Layer> layer =
        node.role == Role::Anchor ? start(out, node, operands) : extend(out, node, operands);
    if (!layer) return {};
    // A layer that has other users must stay as it is for them.
    if (uses_[node.id] == 1) layers_[node.id] = *layer;
    return layer->bias ? layer->anchor + ops::constant(out, *layer->bias) : layer->anchor;
  }

 private:
  std::optional<Layer> start(Graph& out, const Node& node, const Values& operands) const {
    if (!node.is(prim::matmul) && !node.is(prim::conv)) return std::nullopt;
    if (!operands[1]->is(prim::constant) || operands[1].dtype() != DType::F32) return std::nullopt;
    if (sums_codes(node)) return std::nullopt;  // Scaled weights would round its exact sums.
    // Each layer that shares these weights would get a scaled copy of its own.
    if (uses_[node.operands[1]->id] != 1) return std::nullopt;
    return Layer{out.copy(node, operands)};
  }

  std::optional<Layer> extend(Graph& out, const Node& node, const Values& operands) const {
    const std::optional<Op> op = elementwise_op(node);
    if (op != Op::Add && op != Op::Mul) return std::nullopt;
    const size_t side = layers_.contains(node.operands[0]->id) ? 0 : 1;
    const auto found = layers_.find(node.operands[side]->id);
    if (found == layers_.end()) return std::nullopt;
    const std::optional<Tensor> values = column_values(operands[1 - side]);
    if (!values) return std::nullopt;
    const auto& [anchor, bias] = found->second;
    if (op == Op::Add) return Layer{anchor, bias ? combine(Op::Add, *bias, *values) : *values};
    const Value weights = anchor->operands[1];
    if (may_overflow(weights->constant, *values)) return std::nullopt;
    const Value scaled = out.constant(weights->constant.scaled(*values));
    out.set_source(anchor->source);
    return Layer{out.copy(*anchor, {anchor->operands[0], scaled}),
                 bias ? std::optional(combine(Op::Mul, *bias, *values)) : std::nullopt};
  }

  std::vector<int> uses_;
  std::map<size_t, Layer> layers_;  ///< By the id of the old node whose value each is.
};

}  // namespace

Graph fold_batch_norms(const Graph& graph) { return rewrite(graph, ScaleFolder(graph)); }

}  // namespace trivet
