#include "backend/cpu/passes/lower_integer_convs.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/cpu/passes/conv_costs.h"
#include "backend/cpu/passes/join_groups.h"
#include "backend/cpu/passes/order_steps.h"
#include "backend/cpu/passes/recode.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/quantised.h"
#include "ir/primitives/widening_conv.h"
#include "ir/reference/known.h"
#include "passes/analysis/codes.h"
#include "passes/analysis/lazy_constants.h"

namespace trivet::cpu {
namespace {

/// A convolution's weights, in int8 and with narrow groups joined.
struct Weights {
  Weights(const Node& conv, const Constant& given, const Cpu& target)
      : window(Window::of(conv)),
        groups(conv.as<attr::Conv>().groups),
        columns(given.shape().back()) {
    const int64_t depth = given.size() / columns;
    codes = recoded(given.reshaped({depth, columns}), DType::I8,
                    code_shift(given.dtype(), DType::I8), depth);
    summarise(codes.load());
    codes = codes.reshaped(given.shape());
    if (const int64_t factor = groups_to_join(groups, columns, target); factor > 1) {
      codes = joined_weights(codes, groups, factor);
      groups /= factor;
    }
  }

  int64_t channels() const { return codes.shape().end()[-2]; }

  /// As a widening convolution has them, before packing.
  Constant matrix(int64_t kr) const {
    const Runs runs(window, channels(), kr);
    const int64_t count = product(runs.shape).value();
    Constant all = codes.reshaped({count, runs.length.value(), columns});
    if (const int64_t lacking = (runs.padded - runs.length).value(); lacking > 0) {
      const auto clear = [size = count * lacking * columns](std::byte* to) {
        std::fill_n(to, size, std::byte());
      };
      all = Constant::concatenated({all, {DType::I8, {count, lacking, columns}, clear}}, 1);
    }
    return all.reshaped({count * runs.padded.value(), columns});
  }

  /// The same for Winograd's method.
  Constant by_steps(int64_t kr) const {
    const int64_t taps = product(window.size).value();
    return codes.reshaped({taps, channels() / kr, kr * columns})
        .transposed({1, 0, 2})
        .reshaped({taps * channels(), columns});
  }

  Window window;
  int64_t groups;
  int64_t columns;
  Constant codes;
  Tensor sums;              ///< By column.
  int64_t largest_sum = 0;  ///< The greatest magnitude that any codes can give a result.

 private:
  void summarise(const Tensor& all) {
    sums = column_sums(all);
    std::vector<int32_t> sizes(columns);
    for (int64_t k = 0; k < all.shape()[0]; ++k) {
      const std::span row = all.values<int8_t>().subspan(k * columns, columns);
      for (int64_t n = 0; n < columns; ++n) sizes[n] += std::abs(row[n]);
    }
    // That is the total of the positive weights, or of the negative ones.
    for (int64_t n = 0; n < columns; ++n)
      largest_sum = std::max<int64_t>(
          largest_sum, (sizes[n] + std::abs(sums.values<int32_t>()[n])) / 2 * UINT8_MAX);
  }
};

/// The most that a transform can multiply a magnitude by.
double gain_of(const WinogradAxis::Matrix& matrix) {
  double most = 0;
  for (const std::vector<double>& row : matrix) {
    double total = 0;
    for (const double x : row) total += std::abs(x);
    most = std::max(most, total);
  }
  return most;
}

/// The sums come out too large by the denominators, whose powers of two take bits off the top.
bool is_exact(const WinogradForm& form, const Weights& weights) {
  const auto& [down, across] = form;
  const int lost = std::countr_zero<uint64_t>(down.denominator() * across.denominator());
  return gain_of(down.input()) * gain_of(across.input()) * UINT8_MAX <= INT16_MAX &&
         gain_of(down.weights()) * gain_of(across.weights()) * -INT8_MIN <= INT16_MAX &&
         weights.largest_sum <= INT32_MAX >> lost;
}

/// The operands that stand for the weights, and all else that a method settles.
struct Method {
  attr::Conv attributes;
  DType codes;  ///< What the image must be in.
  Value panels;
  Value order;
  Value sums;
};

class MethodChooser {
 public:
  MethodChooser(Graph& out, const Node& conv, const Constant& codes, const Cpu& target)
      : out_(out), target_(target), weights_(conv, codes, target), costs_(conv, target) {
    if (weights_.channels() % 4 == 0) forms_ = winograd_forms(conv, true);
    std::erase_if(forms_, [&](const WinogradForm& form) { return !is_exact(form, weights_); });
  }

  Method choose(bool has_small_codes) const {
    const MicrokernelType& best = integer_microkernel_for(target_, true);
    // The search for an order is slow, and is spared where even the longest streaks would lose.
    if (best.has_streaks && weights_.groups == 1 && !beats(best, longest_streak)) {
      const std::optional<OrderedWeights> ordered =
          order_steps(weights_.matrix(best.kr), width(best));
      if (ordered && !beats(best, ordered->streak)) return in_streaks(best, *ordered);
    }
    if (best.has_streaks && has_small_codes && weights_.channels() % best.kr == 0 &&
        !beats(best, 1)) {
      Method method = packed(best, weights_.matrix(best.kr));
      method.attributes.streak = 1;
      return method;
    }
    const MicrokernelType& plain = integer_microkernel_for(target_, false);
    const std::optional<WinogradForm> form = beats(plain, 1);
    if (!form) return packed(plain, weights_.matrix(plain.kr));
    const MicrokernelType& words = word_microkernel_for(target_);
    Method method = packed(words, weights_.by_steps(words.kr));
    method.attributes.winograd = {(*form)[0].outputs, (*form)[1].outputs};
    return method;
  }

 private:
  std::optional<WinogradForm> beats(const MicrokernelType& type, int64_t streak) const {
    return costs_.form_that_beats(costs_.in_codes(type, streak), forms_);
  }

  int64_t width(const MicrokernelType& type) const {
    return best_microkernel(target_, type, weights_.columns / weights_.groups).nr();
  }

  Method with(const MicrokernelType& type, const Constant& panels) const {
    return {.attributes = {.window = weights_.window,
                           .groups = weights_.groups,
                           .packing = {weights_.columns, type.kr},
                           .widening = true},
            .codes = type.a,
            .panels = out_.constant(panels),
            .sums = ops::constant(out_, weights_.sums)};
  }

  Method packed(const MicrokernelType& type, const Constant& matrix) const {
    return with(type, matrix.packed(weights_.groups, width(type), type.kr));
  }

  Method in_streaks(const MicrokernelType& type, const OrderedWeights& ordered) const {
    Method method = with(type, ordered.panels);
    method.attributes.streak = ordered.streak;
    method.order = out_.constant(ordered.order);
    return method;
  }

  Graph& out_;
  const Cpu& target_;
  Weights weights_;
  ConvCosts costs_;
  std::vector<WinogradForm> forms_;
};

/// For each element of the result of `conv`, the total of the centred codes that it meets.
Value window_totals(const Node& conv, Value centred) {
  const Dim groups = conv.as<attr::Conv>().groups;
  const Dims pixels = part(centred.shape(), 0, -1);
  const Value by_group = ops::reshape(centred, join(pixels, {groups, centred.dim(-1) / groups}));
  const Value of_pixels =
      ops::reshape(ops::reduce(Op::Add, by_group, {-1}), join(pixels, {groups}));
  const Value totals = ops::pool(Op::Add, of_pixels, Window::of(conv));
  const Dims& shape = Value(&conv).shape();
  const Value apart = ops::reshape(totals, join(totals.shape(), {1}));
  return ops::reshape(ops::broadcast_to(apart, join(totals.shape(), {shape.back() / groups})),
                      shape);
}

/// Whether the zero is so low that the image follows a ReLU or the like. Most of its codes are then
/// small.
bool is_rectified(Value centred) {
  constexpr int64_t highest_zero = 24;
  const std::optional<Scalar> zero = ops::present_scalar(centred->operands[1]);
  return zero && zero->integer + code_shift(zero->dtype, DType::U8) <= highest_zero;
}

Value convolve(const Node& conv, const Values& operands, const Method& method) {
  const Quantised x = Quantised::of(*operands[0]);
  const DType type = size_of(method.codes) == 1 ? method.codes : x.codes.dtype();
  const Value padding = ops::reshape(recoded(x.zero, type), {x.zero.dim(0)});
  const std::optional<Tensor> known = ops::known_value(padding);
  Graph& out = padding.graph();
  Values all{recoded(x.codes, type), method.panels,
             ops::broadcast_to(known ? ops::constant(out, *known) : padding, {x.codes.dim(0)})};
  if (method.order) all.push_back(method.order);
  Value sums = out.add(prim::conv, all, method.attributes);
  if (!ops::is_all_zero(shifted_zero(x.zero, type))) {
    sums = sums - in_epilogue(sums, {x.zero, method.sums},
                              [&](const Values& y) { return shifted_zero(y[0], type) * y[1]; });
  }
  const Value zeros = Quantised::of(*operands[1]).zero;
  if (ops::is_all_zero(shifted_zero(zeros, DType::I8))) return sums;
  const Value totals = window_totals(conv, operands[0]);
  return sums - totals * in_epilogue(sums, {zeros},
                                     [](const Values& y) { return shifted_zero(y[0], DType::I8); });
}

}  // namespace

Graph lower_integer_convs(const Graph& graph, const Cpu& target) {
  // Layers that share weights share their method too, if they slide alike.
  std::map<std::pair<size_t, std::string>, Method> made;
  // Such networks use ReLU6, which leaves many codes large.
  const bool has_depthwise = std::ranges::any_of(
      graph.nodes(), [](const Node& node) { return node.is(prim::conv) && !is_gemm(node); });
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!is_integer_conv(node) || !is_gemm(node)) return {};
    std::pair key(operands[1]->id, std::string());
    for (const WrittenAttribute& each : node.attributes.written()) key.second += to_text(each);
    if (!made.contains(key)) {
      const Constant codes = as_constant(operands[1]->operands[0]).value();
      made.emplace(key, MethodChooser(out, node, codes, target)
                            .choose(!has_depthwise && is_rectified(operands[0])));
    }
    return convolve(node, operands, made.at(key));
  });
}

}  // namespace trivet::cpu
