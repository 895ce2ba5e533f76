#include "backend/cpu/passes/order_steps.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "backend/cpu/gemm/microkernel.h"
#include "platform/thread_pool.h"

namespace trivet::cpu {
namespace {

constexpr int64_t kr = 4;

/// Steps look for company among this many, so that a block of K reads only its own part of a row.
constexpr int64_t steps_per_window = 192;

/// What a streak tries to keep free of `streak_limit`, for each step that it still lacks.
constexpr int spare = 16;

/// For four columns, and each of their two 16-bit sums: the positive weights' total, and the
/// negative weights'. A fixed size lets the loops over it vectorise.
using Load = std::array<int16_t, 16>;
using Loads = std::vector<Load>;

/// One step of K, of one panel.
struct Step {
  Step(int64_t number, std::vector<int8_t> all)
      : number(number), weights(std::move(all)), loads(weights.size() / Load().size()) {
    const int8_t* pair = weights.data();
    for (Load& load : loads) {
      for (size_t i = 0; i < load.size(); i += 2, pair += 2) {
        load[i] = static_cast<int16_t>(std::max<int>(pair[0], 0) + std::max<int>(pair[1], 0));
        load[i + 1] = static_cast<int16_t>(load[i] - pair[0] - pair[1]);
      }
      for (const int16_t x : load) size += x * x;
    }
  }

  int64_t number;
  std::vector<int8_t> weights;
  Loads loads;
  int size = 0;
};

using Steps = std::vector<Step>;

/// The greatest of the two's sums.
int joint_peak(const Loads& a, const Loads& b) {
  Load peaks{};
  for (size_t n = 0; n < a.size(); ++n) {
    for (size_t i = 0; i < peaks.size(); ++i)
      peaks[i] = std::max(peaks[i], static_cast<int16_t>(a[n][i] + b[n][i]));
  }
  int16_t peak = 0;
  for (const int16_t x : peaks) peak = std::max(peak, x);
  return peak;
}

/// A step that is unsafe even by itself becomes two, with half of the weights each.
void add_step(Steps& steps, int64_t number, std::span<const int8_t> weights) {
  Step whole(number, {weights.begin(), weights.end()});
  if (joint_peak(whole.loads, Loads(whole.loads.size())) <= streak_limit)
    return steps.push_back(std::move(whole));
  std::vector<int8_t> half = whole.weights;
  for (size_t i = 0; i < half.size(); ++i) {
    half[i] = static_cast<int8_t>(half[i] / 2);
    whole.weights[i] = static_cast<int8_t>(whole.weights[i] - half[i]);
  }
  steps.emplace_back(number, std::move(half));
  steps.emplace_back(number, std::move(whole.weights));
}

/// The first that keeps the streak within `aim`, or else the safe one that comes nearest, or the
/// end.
auto find_company(const std::vector<Step*>& left, const Loads& streak, int aim) {
  auto best = left.end();
  int least = streak_limit + 1;
  for (auto step = left.begin(); step != left.end() && least > aim; ++step) {
    if (const int peak = joint_peak(streak, (*step)->loads); peak < least)
      std::tie(best, least) = std::pair(step, peak);
  }
  return best;
}

/// Appends the steps in safe streaks, the largest first. One that finds no company gets steps of 0.
void add_streaks(Steps& ordered, Steps steps, int64_t streak) {
  const Step none(steps[0].number, std::vector<int8_t>(steps[0].weights.size()));
  std::vector<Step*> left;
  for (Step& step : steps) left.push_back(&step);
  std::ranges::sort(left, {}, [](const Step* step) { return std::pair(-step->size, step); });
  while (!left.empty()) {
    Loads total = none.loads;
    for (int64_t lacking = streak - 1; lacking >= 0; --lacking) {
      const int aim = lacking == streak - 1 ? streak_limit : streak_limit - spare * lacking;
      const auto found = find_company(left, total, aim);
      if (found == left.end()) {
        ordered.push_back(none);
        continue;
      }
      ordered.push_back(std::move(**found));
      left.erase(found);
      for (size_t n = 0; n < total.size(); ++n)
        std::ranges::transform(total[n], ordered.back().loads[n], total[n].begin(), std::plus());
    }
  }
}

/// What is kept of a panel's steps.
struct Panel {
  std::vector<int8_t> weights;
  std::vector<int16_t> order;
};

Panel order_panel(std::span<const int8_t> weights, int64_t count, int64_t streak) {
  const size_t length = weights.size() / count;
  const int64_t windows = std::max<int64_t>(count / steps_per_window, 1);
  const auto start = [&](int64_t i) { return i < windows ? i * steps_per_window : count; };
  Panel panel;
  for (int64_t window = 0; window < windows; ++window) {
    Steps steps;
    for (int64_t i = start(window); i < start(window + 1); ++i)
      add_step(steps, i, weights.subspan(i * length, length));
    Steps ordered;
    add_streaks(ordered, std::move(steps), streak);
    for (const Step& step : ordered) {
      panel.weights.insert(panel.weights.end(), step.weights.begin(), step.weights.end());
      panel.order.push_back(static_cast<int16_t>(step.number));
    }
  }
  return panel;
}

/// Empty if one takes more than `most` steps.
std::vector<Panel> order_panels(const Tensor& packed, int64_t streak, int64_t most) {
  std::vector<Panel> panels(packed.shape()[1]);
  const int64_t length = packed.size() / std::ssize(panels);
  std::atomic<bool> fit = true;
  parallel_for(std::ssize(panels), [&](int64_t i) {
    if (!fit) return;
    panels[i] =
        order_panel(packed.values<int8_t>().subspan(i * length, length), packed.shape()[2], streak);
    if (std::ssize(panels[i].order) > most) fit = false;
  });
  if (!fit) panels.clear();
  return panels;
}

/// All get the length of the longest, with steps of 0.
OrderedWeights joined(std::vector<Panel> panels, int64_t step_bytes, int64_t streak) {
  int64_t steps = 0;
  for (const Panel& panel : panels) steps = std::max(steps, std::ssize(panel.order));
  const Tensor weights(DType::I8, {1, std::ssize(panels), steps, step_bytes});
  const Tensor order(DType::I16, {std::ssize(panels), steps});
  int8_t* next_weight = weights.values<int8_t>().data();
  int16_t* next_step = order.values<int16_t>().data();
  for (Panel& panel : panels) {
    panel.weights.resize(steps * step_bytes);
    panel.order.resize(steps, panel.order.back());
    next_weight = std::ranges::copy(panel.weights, next_weight).out;
    next_step = std::ranges::copy(panel.order, next_step).out;
  }
  return {Constant(weights), Constant(order), streak};
}

}  // namespace

std::optional<OrderedWeights> order_steps(const Constant& codes, int64_t width) {
  const int64_t steps = codes.shape()[0] / kr;
  if (codes.size() == 0 || steps > INT16_MAX) return std::nullopt;
  const Tensor packed = codes.packed(1, width, kr).load();
  const int64_t step_bytes = width * kr;
  const int64_t with_order = step_bytes + sizeof(int16_t);
  const int64_t most = std::max(steps, steps * step_bytes * 11 / 10 / with_order);
  for (const int64_t streak : {4, 2, 1}) {
    std::vector<Panel> panels = order_panels(packed, streak, most);
    if (!panels.empty()) return joined(std::move(panels), step_bytes, streak);
  }
  return std::nullopt;
}

}  // namespace trivet::cpu
