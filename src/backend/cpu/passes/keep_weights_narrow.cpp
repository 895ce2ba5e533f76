#include "backend/cpu/passes/keep_weights_narrow.h"

#include <algorithm>
#include <cmath>
#include "backend/cpu/passes/recode.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/quantised.h"
#include "ir/reference/known.h"
#include "passes/analysis/lazy_constants.h"

namespace trivet::cpu {
namespace {

Constant as_int8(const Constant& codes) {
  const int64_t columns = codes.shape().back();
  const int64_t depth = codes.size() / columns;
  return recoded(codes.reshaped({depth, columns}), DType::I8, code_shift(codes.dtype(), DType::I8),
                 depth)
      .reshaped(codes.shape());
}

/// The weights of a depthwise layer on codes, which are centred codes in float32, as int8 and any
/// zeros. Nothing if they are other numbers.
Values as_codes(Graph& out, const Constant& weights) {
  const Tensor all = weights.load();
  const std::span numbers = all.values<float>();
  const int64_t columns = weights.shape().back();
  const Tensor zeros(DType::F32, {columns});
  const Tensor codes(DType::I8, weights.shape());
  for (int64_t column = 0; column < columns; ++column) {
    float low = INT8_MIN;
    float high = INT8_MAX;
    for (int64_t i = column; i < weights.size(); i += columns) {
      low = std::min(low, numbers[i]);
      high = std::max(high, numbers[i]);
    }
    const float zero = low < INT8_MIN ? INT8_MIN - low : INT8_MAX - high;
    zeros.values<float>()[column] = zero;
    for (int64_t i = column; i < weights.size(); i += columns) {
      const float code = numbers[i] + zero;
      const bool fits = code >= INT8_MIN && code <= INT8_MAX && std::abs(zero) <= UINT8_MAX;
      if (!fits || numbers[i] != std::trunc(numbers[i])) return {};
      codes.values<int8_t>()[i] = static_cast<int8_t>(code);
    }
  }
  const Value row = ops::constant(out, zeros);
  const Value narrow = ops::constant(out, codes);
  return std::ranges::count(zeros.values<float>(), 0) == columns ? Values{narrow}
                                                                 : Values{narrow, row};
}

class Narrower {
 public:
  explicit Narrower(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (!is_gemm(node) || !node.operands[1]->is(prim::constant)) continue;
      const Constant& weights = node.operands[1]->constant;
      is_quantised_ |= is_widening(node);
      spare_bytes_ += weights.bytes() / 25;
    }
  }

  Value operator()(Graph& out, const Node& node, const Values& operands) {
    if (!node.is(prim::conv)) return {};
    if (operands[1]->is(prim::dequantise)) return by_codes(node, operands);
    if (!is_quantised_ || is_gemm(node) || !operands[1]->is(prim::constant) ||
        operands[1].dtype() != DType::F32)
      return {};
    spare_bytes_ -= operands[1]->constant.bytes();
    Values all = spare_bytes_ < 0 ? as_codes(out, operands[1]->constant) : Values();
    if (all.empty()) return {};
    all.insert(all.begin(), operands[0]);
    return out.copy(node, all);
  }

 private:
  Value by_codes(const Node& conv, const Values& operands) {
    Graph& out = operands[0].graph();
    const Quantised weights = Quantised::of(*operands[1]);
    Value& codes = made_[weights.codes->id];
    if (!codes) codes = out.constant(as_int8(as_constant(weights.codes).value()));
    Values all{operands[0], codes};
    if (const Value zero = shifted_zero(weights.zero, DType::I8); !ops::is_all_zero(zero)) {
      const Value row = ops::reshape(ops::cast(zero, DType::F32), {zero.dim(-1)});
      const Value zeros = ops::broadcast_to(row, {codes.dim(-1)});
      const std::optional<Tensor> known = ops::known_value(zeros);
      all.push_back(known ? ops::constant(out, *known) : zeros);
    }
    const Value sums = out.copy(conv, all);
    return sums * weights.scale;
  }

  bool is_quantised_ = false;
  int64_t spare_bytes_ = 0;       ///< For depthwise weights in float32.
  std::map<size_t, Value> made_;  ///< Layers that share weights go on sharing them.
};

}  // namespace

Graph keep_weights_narrow(const Graph& graph) { return rewrite(graph, Narrower(graph)); }

}  // namespace trivet::cpu
