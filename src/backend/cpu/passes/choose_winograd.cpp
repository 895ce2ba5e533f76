#include "backend/cpu/passes/choose_winograd.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backend/cpu/gemm/microkernel.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "ir/primitives/winograd.h"
#include "passes/analysis/estimates.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

using Form = std::array<WinogradAxis, 2>;

/// For each vector of a transformed tile: its share of the arithmetic, the loads and the stores.
constexpr double cycles_per_transform = 4;
/// What one core gets from memory, where a whole network's weights lie.
constexpr double bytes_per_cycle = 4;

/// The cycles that one core takes for a convolution, in each form.
class Costs {
 public:
  Costs(const Node& conv, const Cpu& target)
      : target_(target), dilations_(*constants(Window::of(conv).dilations)) {
    const int64_t groups = conv.as<attr::Conv>().groups;
    shape_ = typical_shape(Value(&conv));
    depth_ = conv.operands[1].dim(-2).value();
    const int64_t columns = shape_[3] / groups;
    columns_ = round_up(columns, choose_microkernel(target, conv).nr());
  }

  double direct(int64_t taps) const { return products(shape_[0] * shape_[1] * shape_[2], taps); }

  double winograd(const Form& form) const {
    int64_t tiles = shape_[0];
    for (const int axis : {0, 1})
      tiles *= ceil_div(shape_[axis + 1], form[axis].outputs * dilations_[axis]) * dilations_[axis];
    const int64_t points = form[0].points() * form[1].points();
    const int64_t vectors = ceil_div(depth_, target_.lanes()) + columns_ / target_.lanes();
    return products(tiles, points) +
           static_cast<double>(tiles * points * vectors) * cycles_per_transform;
  }

 private:
  /// The weights arrive while the tiles multiply, and each slows the other a little.
  double products(int64_t rows, int64_t taps) const {
    const auto weights = static_cast<double>(taps * depth_ * columns_);
    const double multiplying = weights * static_cast<double>(rows) / (2 * target_.lanes());
    const double fetching = weights * sizeof(float) / bytes_per_cycle;
    return std::max(multiplying, fetching) + std::min(multiplying, fetching) / 4;
  }

  const Cpu& target_;
  std::vector<int64_t> dilations_;
  std::vector<int64_t> shape_;
  int64_t depth_;
  int64_t columns_;
};

/// Eight points along both axes would round ten times as much as a direct sum.
std::vector<Form> forms_for(int64_t height, int64_t width) {
  std::vector<Form> forms;
  const int64_t most = height == 1 || width == 1 ? 8 : 6;
  for (WinogradAxis down{1, height}; down.points() <= most; ++down.outputs) {
    for (WinogradAxis across{1, width}; across.points() <= most; ++across.outputs) {
      if (down.exists() && across.exists()) forms.push_back({down, across});
    }
  }
  return forms;
}

std::optional<Form> cheapest_form(const Node& conv, const Cpu& target) {
  const std::vector<int64_t> size = *constants(Window::of(conv).size);
  const Costs costs(conv, target);
  // A small gain is not worth the rounding, or the larger weights.
  double least = 0.9 * costs.direct(size[0] * size[1]);
  std::optional<Form> best;
  for (const Form& form : forms_for(size[0], size[1])) {
    if (costs.winograd(form) >= least) continue;
    least = costs.winograd(form);
    best = form;
  }
  return best;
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
Constant transformed(const Constant& weights, const Form& form) {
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
  return Window::of(node).strides == Dims(2, 1) && weights->is(prim::constant) &&
         weights.dtype() == DType::F32 && weights->constant.size() > 0;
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
    const std::optional<Form> form = cheapest_form(node, target);
    if (!form || must_be_exact(operands[1]->constant)) return {};
    const auto& [down, across] = *form;
    Value& weights = made[{operands[1]->id, down.outputs, across.outputs}];
    if (!weights) weights = out.constant(transformed(operands[1]->constant, *form));
    attr::Conv conv = node.as<attr::Conv>();
    conv.winograd = {down.outputs, across.outputs};
    conv.pruned = are_pruned(operands[1]->constant);
    return out.add(prim::conv, {operands[0], weights}, std::move(conv));
  });
}

}  // namespace trivet::cpu
