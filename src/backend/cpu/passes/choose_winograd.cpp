#include "backend/cpu/passes/choose_winograd.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/passes/conv_costs.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"

namespace trivet::cpu {
namespace {

std::optional<WinogradForm> cheapest_form(const Node& conv, const Cpu& target) {
  const ConvCosts costs(conv, target);
  return costs.form_that_beats(costs.in_floats(), winograd_forms(conv, false));
}

/// `matrix` times each of `count` matrices of floats, whose rows are `length` long.
void multiply(const WinogradAxis::Matrix& matrix, const float* from, float* to, int64_t count,
              int64_t length) {
  for (int64_t i = 0; i < count; ++i, from += std::ssize(matrix[0]) * length) {
    for (const std::vector<double>& row : matrix) {
      for (int64_t j = 0; j < length; ++j) {
        double sum = 0;
        for (size_t k = 0; k < row.size(); ++k) sum += row[k] * from[k * length + j];
        *to++ = static_cast<float>(sum);
      }
    }
  }
}

/// The points, and then the taps as they were.
Constant transformed(const Constant& weights, const WinogradForm& form) {
  const std::vector<int64_t>& shape = weights.shape();
  const int64_t points = form[0].points() * form[1].points();
  const auto fill = [weights, form, points, length = shape[2] * shape[3]](std::byte* to) {
    float* plain = reinterpret_cast<float*>(to) + points * length;
    weights.write(reinterpret_cast<std::byte*>(plain));
    const Tensor half(DType::F32, {form[0].points(), form[1].taps, length});
    multiply(form[0].weights(), plain, half.values<float>().data(), 1, form[1].taps * length);
    multiply(form[1].weights(), half.values<float>().data(), reinterpret_cast<float*>(to),
             form[0].points(), length);
  };
  return {DType::F32, {points + shape[0] * shape[1], shape[2], shape[3]}, fill};
}

bool is_eligible(const Node& node) {
  if (!node.is(prim::conv) || !is_gemm(node)) return false;
  const Value weights = node.operands[1];
  return Value(&node).dtype() == DType::F32 && Window::of(node).strides == Dims(2, 1) &&
         weights->is(prim::constant) && !is_half(weights.dtype()) && weights->constant.size() > 0;
}

bool are_whole(const Constant& weights) {
  const Tensor all = weights.load();
  return std::ranges::all_of(all.values<float>(), [](float w) { return w == std::trunc(w); });
}

/// A convolution by whole numbers is quantised, or counts a mask's pixels, and what follows it may
/// rely on exact sums. One channel's weights settle that for most, without loading them all.
bool must_be_exact(const Constant& weights) {
  std::vector<int64_t> channel = weights.shape();
  channel[2] = 1;
  return are_whole(weights.sliced({0, 0, 0, 0}, {1, 1, 1, 1}, channel)) && are_whole(weights);
}

/// Whether there are more zeros than rounding leaves.
bool are_pruned(const Constant& weights) {
  const Tensor all = weights.load();
  return std::ranges::count(all.values<float>(), 0) * 10'000 > weights.size();
}

}  // namespace

Graph choose_winograd(const Graph& graph, const Cpu& target) {
  // Layers that share weights share their transform too.
  std::map<std::tuple<size_t, int64_t, int64_t>, Value> made;
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!is_eligible(node)) return {};
    const std::optional<WinogradForm> form = cheapest_form(node, target);
    if (!form) return {};
    const auto& [down, across] = *form;
    attr::Conv conv = node.as<attr::Conv>();
    conv.winograd = {down.outputs, across.outputs};
    if (operands[1].dtype() == DType::I8) {
      conv.pruned = true;  // Rounding to bytes leaves many zeros.
      return out.add(prim::conv, operands, std::move(conv));
    }
    if (must_be_exact(operands[1]->constant)) return {};
    Value& weights = made[{operands[1]->id, down.outputs, across.outputs}];
    if (!weights) weights = out.constant(transformed(operands[1]->constant, *form));
    conv.pruned = are_pruned(operands[1]->constant);
    return out.add(prim::conv, {operands[0], weights}, std::move(conv));
  });
}

}  // namespace trivet::cpu
