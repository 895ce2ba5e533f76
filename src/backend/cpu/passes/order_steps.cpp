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

/// How much of a step's weights is taken at one place of the order.
enum class Share : uint8_t { All, Half, Rest, None };

void take(Share share, std::span<const int8_t> weights, int8_t* to) {
  const auto by = [&](const auto& part) { std::ranges::transform(weights, to, part); };
  switch (share) {
    case Share::All: return by(std::identity());
    case Share::Half: return by([](int8_t x) { return x / 2; });
    case Share::Rest: return by([](int8_t x) { return x - x / 2; });
    case Share::None: return by([](int8_t) { return 0; });
  }
}

struct Place {
  int16_t number;
  Share share;
};

/// One step of K, of one panel.
struct Step {
  Step(Place place, std::span<const int8_t> all) : place(place), loads(all.size() / Load().size()) {
    std::vector<int8_t> weights(all.size());
    take(place.share, all, weights.data());
    const int8_t* pair = weights.data();
    for (Load& load : loads) {
      for (size_t i = 0; i < load.size(); i += 2, pair += 2) {
        load[i] = static_cast<int16_t>(std::max<int>(pair[0], 0) + std::max<int>(pair[1], 0));
        load[i + 1] = static_cast<int16_t>(load[i] - pair[0] - pair[1]);
      }
      for (const int16_t x : load) size += x * x;
    }
  }

  Place place;
  Loads loads;
  int size = 0;
};

using Steps = std::vector<Step>;
using Panel = std::vector<Place>;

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
void add_step(Steps& steps, int16_t number, std::span<const int8_t> weights) {
  Step whole({number, Share::All}, weights);
  if (joint_peak(whole.loads, Loads(whole.loads.size())) <= streak_limit)
    return steps.push_back(std::move(whole));
  for (const Share share : {Share::Half, Share::Rest})
    steps.emplace_back(Place{number, share}, weights);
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
void add_streaks(Panel& ordered, Steps steps, int64_t streak) {
  std::vector<Step*> left;
  for (Step& step : steps) left.push_back(&step);
  std::ranges::sort(left, {}, [](const Step* step) { return std::pair(-step->size, step); });
  while (!left.empty()) {
    Loads total(steps[0].loads.size());
    for (int64_t lacking = streak - 1; lacking >= 0; --lacking) {
      const int aim = lacking == streak - 1 ? streak_limit : streak_limit - spare * lacking;
      const auto found = find_company(left, total, aim);
      if (found == left.end()) {
        ordered.push_back({steps[0].place.number, Share::None});
        continue;
      }
      const Step& step = **found;
      ordered.push_back(step.place);
      left.erase(found);
      for (size_t n = 0; n < total.size(); ++n)
        std::ranges::transform(total[n], step.loads[n], total[n].begin(), std::plus());
    }
  }
}

Panel order_panel(std::span<const int8_t> weights, int64_t count, int64_t streak) {
  const size_t length = weights.size() / count;
  const int64_t windows = std::max<int64_t>(count / steps_per_window, 1);
  const auto start = [&](int64_t i) { return i < windows ? i * steps_per_window : count; };
  Panel panel;
  for (int64_t window = 0; window < windows; ++window) {
    Steps steps;
    for (int64_t i = start(window); i < start(window + 1); ++i)
      add_step(steps, static_cast<int16_t>(i), weights.subspan(i * length, length));
    add_streaks(panel, std::move(steps), streak);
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
    if (std::ssize(panels[i]) > most) fit = false;
  });
  if (!fit) panels.clear();
  return panels;
}

/// In place: the panels are packed at the end of their memory, and each then moves to the front.
void write_in_order(const Constant& packed, const std::vector<Panel>& panels, int8_t* to) {
  const int64_t length = packed.shape()[3];
  int8_t* from = to + std::ssize(panels) * std::ssize(panels[0]) * length - packed.size();
  packed.write(reinterpret_cast<std::byte*>(from));
  for (const Panel& panel : panels) {
    const std::vector<int8_t> steps(from, from + packed.shape()[2] * length);
    from += steps.size();
    for (const auto [number, share] : panel) {
      take(share, std::span(steps).subspan(number * length, length), to);
      to += length;
    }
  }
}

/// All get the length of the longest, with steps of 0. The weights are a recipe, since otherwise
/// all of a model's would be in memory twice.
OrderedWeights joined(std::vector<Panel> panels, const Constant& packed, int64_t streak) {
  const int64_t steps = std::ssize(*std::ranges::max_element(panels, {}, std::ranges::size));
  const Tensor order(DType::I16, {std::ssize(panels), steps});
  int16_t* next = order.values<int16_t>().data();
  for (Panel& panel : panels) {
    panel.resize(steps, {panel.back().number, Share::None});
    next = std::ranges::transform(panel, next, &Place::number).out;
  }
  const std::vector<int64_t> shape{1, std::ssize(panels), steps, packed.shape()[3]};
  const auto fill = [packed, panels = std::move(panels)](std::byte* to) {
    write_in_order(packed, panels, reinterpret_cast<int8_t*>(to));
  };
  return {Constant(DType::I8, shape, fill), Constant(order), streak};
}

}  // namespace

std::optional<OrderedWeights> order_steps(const Constant& codes, int64_t width) {
  const int64_t steps = codes.shape()[0] / kr;
  // A lone step's order could be a constant of one element, which has no memory to be read from.
  if (codes.size() == 0 || steps == 1 || steps > INT16_MAX) return std::nullopt;
  const Constant recipe = codes.packed(1, width, kr);
  const Tensor packed = recipe.load();
  const int64_t step_bytes = width * kr;
  const int64_t with_order = step_bytes + sizeof(int16_t);
  const int64_t most = std::max(steps, steps * step_bytes * 11 / 10 / with_order);
  for (int64_t streak = longest_streak; streak >= 1; streak /= 2) {
    std::vector<Panel> panels = order_panels(packed, streak, most);
    if (!panels.empty()) return joined(std::move(panels), recipe, streak);
  }
  return std::nullopt;
}

}  // namespace trivet::cpu
