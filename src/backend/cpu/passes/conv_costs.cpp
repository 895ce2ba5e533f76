#include "backend/cpu/passes/conv_costs.h"

#include <algorithm>

#include "backend/cpu/gemm/microkernels/f32.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/estimates.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

/// For each vector of a transformed tile: its share of the arithmetic, the loads and the stores.
constexpr double cycles_per_transform = 4;
/// The same for a vector of weights that the kernel transforms, once for so many tiles.
constexpr double cycles_per_weights = 1.5;
constexpr int64_t tiles_per_weights = 48;
/// What one core gets from memory, where a whole network's weights lie.
constexpr double bytes_per_cycle = 4;

/// For one step of one accumulator. Two multiplications start in each cycle. With the additions
/// that wait for them, a core keeps up about 3.2 operations, or 2 on vectors of 64 bytes.
double cycles_per_step(const MicrokernelType& type, int64_t streak, const Cpu& target) {
  const bool adds_apart = is_integer(type.a) && target.architecture == "x86_64" &&
                          !target.has("avx512vnni") && !target.has("avxvnni");
  if (!adds_apart) return 0.5;
  const double multiplications = type.has_streaks ? 1 + 1 / static_cast<double>(streak) : 1;
  const double per_cycle = target.vectors.bytes == cache_line ? 2 : 3.2;
  return std::max(multiplications / 2, (multiplications + 1) / per_cycle);
}

}  // namespace

/// Eight points along both axes would round ten times as much as a direct sum.
std::vector<WinogradForm> winograd_forms(const Node& conv, bool on_codes) {
  const Window& window = Window::of(conv);
  if (window.strides != Dims(2, 1)) return {};
  const int64_t height = window.size[0].value();
  const int64_t width = window.size[1].value();
  std::vector<WinogradForm> forms;
  const int64_t most = height == 1 || width == 1 ? 8 : 6;
  for (WinogradAxis down{1, height, on_codes}; down.points() <= most; ++down.outputs) {
    for (WinogradAxis across{1, width, on_codes}; across.points() <= most; ++across.outputs) {
      if (down.exists() && across.exists()) forms.push_back({down, across});
    }
  }
  return forms;
}

ConvPlan plan_conv(const Node& conv, const Cpu& target) {
  const ConvCosts costs(conv, target);
  const auto soonest = [&](double direct, bool on_codes) {
    const auto form = costs.form_that_beats(direct, winograd_forms(conv, on_codes));
    return form ? costs.by_winograd(*form) : direct;
  };
  // Limited pairs mostly allow streaks of two.
  const double direct = costs.in_codes(integer_microkernel_for(target, true), 2);
  const double in_codes = soonest(direct, true);
  if (in_codes + costs.to_round_input() >= soonest(costs.in_floats(), false))
    return ConvPlan::Floats;
  return in_codes < direct ? ConvPlan::Codes : ConvPlan::CodesInLimitedPairs;
}

ConvCosts::ConvCosts(const Node& conv, const Cpu& target)
    : target_(target),
      dilations_(constants(Window::of(conv).dilations).value()),
      shape_(typical_shape(Value(&conv))),
      taps_(product(Window::of(conv).size).value()),
      depth_(conv.operands[1].dim(-2).value()),
      columns_(shape_.back() / conv.as<attr::Conv>().groups),
      has_bytes_(conv.operands[1].dtype() == DType::I8) {}

double ConvCosts::in_floats() const { return in_codes(f32_microkernel); }

double ConvCosts::in_codes(const MicrokernelType& type, int64_t streak) const {
  const int64_t pixels = product(part(to_dims(shape_), 0, -1)).value();
  return products(type, streak, pixels, taps_, taps_);
}

double ConvCosts::to_round_input() const {
  const int64_t pixels = product(part(to_dims(shape_), 0, -1)).value();
  return static_cast<double>(pixels * depth_) / target_.lanes();
}

double ConvCosts::by_winograd(const WinogradForm& form) const {
  int64_t tiles = shape_[0];
  for (const int axis : {0, 1})
    tiles *= ceil_div(shape_[axis + 1], form[axis].outputs * dilations_[axis]) * dilations_[axis];
  const bool on_codes = form[0].is_whole;
  const MicrokernelType& type = on_codes ? word_microkernel_for(target_) : f32_microkernel;
  const int64_t points = form[0].points() * form[1].points();
  const int64_t lanes = target_.lanes(type.a);
  const int64_t vectors = ceil_div(depth_, lanes) + columns_for(type) / target_.lanes();
  const bool transforms_weights = on_codes || has_bytes_;
  const double cycles = products(type, 1, tiles, points, transforms_weights ? taps_ : points) +
                        static_cast<double>(tiles * points * vectors) * cycles_per_transform;
  if (!transforms_weights) return cycles;
  const int64_t weights = points * depth_ * columns_for(type) / lanes;
  return cycles +
         static_cast<double>(weights * ceil_div(tiles, tiles_per_weights)) * cycles_per_weights;
}

std::optional<WinogradForm> ConvCosts::form_that_beats(
    double cycles, const std::vector<WinogradForm>& forms) const {
  const auto cost = [this](const WinogradForm& form) { return by_winograd(form); };
  const auto best = std::ranges::min_element(forms, {}, cost);
  return best != forms.end() && cost(*best) < 0.9 * cycles ? std::optional(*best) : std::nullopt;
}

int64_t ConvCosts::columns_for(const MicrokernelType& type) const {
  return round_up(columns_, best_microkernel(target_, type, columns_).nr());
}

/// The weights arrive while the tiles multiply, and each slows the other a little.
double ConvCosts::products(const MicrokernelType& type, int64_t streak, int64_t rows, int64_t taps,
                           int64_t stored_taps) const {
  const auto per_tap = static_cast<double>(depth_ * columns_for(type));
  const double steps = per_tap * static_cast<double>(taps) / (target_.lanes() * type.kr);
  const double multiplying =
      steps * static_cast<double>(rows) * cycles_per_step(type, streak, target_);
  const double fetching = per_tap *
                          static_cast<double>(stored_taps * (has_bytes_ ? 1 : size_of(type.b))) /
                          bytes_per_cycle;
  return std::max(multiplying, fetching) + std::min(multiplying, fetching) / 4;
}

}  // namespace trivet::cpu
