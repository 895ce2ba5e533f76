#include "backend/cpu/kernels/window_sums.h"

#include <algorithm>

#include "backend/evaluator.h"
#include "ir/expr/shape.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

/// A pool has no weight.
void accumulate(const Accumulator& total, const loop::Value& x, const loop::Value& weight) {
  weight ? total.add_product(x, weight) : total.add(x);
}

}  // namespace

WindowSums::WindowSums(KernelBuilder& b, const Cpu& target, Value anchor, Load load)
    : b_(b), anchor_(anchor), window_(Window::of(*anchor)), load_(std::move(load)) {
  // Beside the sums live a line of weights, an input and a temporary. Eight sums hide all latency.
  const int64_t spare = target.vectors.registers - window_.size.back().value() - 2;
  longest_strip_ = static_cast<int>(std::clamp<int64_t>(spare, 1, 8));
}

void WindowSums::pixel(const Dims& pixel, const Dims& channels, const Lanes& lanes) const {
  std::vector<Accumulator> totals;
  while (totals.size() < channels.size()) totals.push_back(start(lanes));
  for_taps(part(pixel, 1), {}, [&](const Dims& tap) {
    const Dims at = join({pixel[0]}, window_.coordinates(part(pixel, 1), tap));
    for (size_t v = 0; v < channels.size(); ++v)
      accumulate(totals[v], input(at, channels[v], lanes), weight(tap, channels[v], lanes));
  });
  for (size_t v = 0; v < channels.size(); ++v) finish(join(pixel, {channels[v]}), totals[v], lanes);
}

void WindowSums::strip(const Dims& first, int length, const Dim& channel,
                       const Lanes& lanes) const {
  const int64_t size = window_.size.back().value();
  // For each column of the input, the pixels and the taps that meet it.
  std::map<int64_t, std::vector<std::pair<int, int64_t>>> readers;
  std::vector<Accumulator> totals;
  for (int i = 0; i < length; ++i) {
    totals.push_back(start(lanes));
    for (int64_t tap = 0; tap < size; ++tap)
      readers[(i * window_.strides.back() + tap * window_.dilations.back()).value()].emplace_back(
          i, tap);
  }
  for_taps(part(first, 1, -1), {}, [&](const Dims& line) {
    std::vector<loop::Value> weights;
    for (int64_t tap = 0; tap < size; ++tap)
      weights.push_back(weight(join(line, {tap}), channel, lanes));
    const Dims left = join({first[0]}, window_.coordinates(part(first, 1), join(line, {0})));
    for (const auto& [column, pairs] : readers) {
      const loop::Value x = input(join(part(left, 0, -1), {left.back() + column}), channel, lanes);
      for (const auto& [i, tap] : pairs) accumulate(totals[i], x, weights[tap]);
    }
  });
  for (int i = 0; i < length; ++i)
    finish(join(part(first, 0, -1), {first.back() + i, channel}), totals[i], lanes);
}

void WindowSums::for_strips(const Dim& count,
                            const std::function<void(const Dim&, int)>& body) const {
  Dim done = 0;
  const auto take = [&](const Dim& strips, int length) {
    b_.loop(strips, [&](const Dim& i) { body(done + i * length, length); });
    done = done + strips * length;
  };
  if (!count.is_constant()) {
    take(count / longest_strip_, longest_strip_);
    take(count % longest_strip_ / 3, 3);
    take(count % longest_strip_ % 3, 1);
  } else if (count != 0) {
    const int64_t strips = ceil_div(count.value(), int64_t{longest_strip_});
    const auto length = static_cast<int>(count.value() / strips);
    take(count % strips, length + 1);
    take(strips - count % strips, length);
  }
}

Accumulator WindowSums::start(const Lanes& lanes) const {
  return {b_,
          anchor_->definition->body->op,
          {anchor_.dtype(), lanes.count},
          product(window_.size),
          {.block = taps_per_block}};
}

loop::Value WindowSums::input(const Dims& at, const Dim& channel, const Lanes& lanes) const {
  if (!anchor_->is(prim::conv)) return load_(join(at, {channel}), lanes);
  const Dim multiplier = anchor_.dim(-1) / anchor_->operands[0].dim(-1);
  return load_(join(at, {channel / multiplier}), lanes);
}

/// A pool has none.
loop::Value WindowSums::weight(const Dims& tap, const Dim& channel, const Lanes& lanes) const {
  if (!anchor_->is(prim::conv)) return {};
  Evaluator evaluator(b_, lanes);
  const Values& operands = anchor_->operands;
  const loop::Value code =
      b_.convert(evaluator.value(operands[1], join(tap, {0, channel})), anchor_.dtype());
  if (operands.size() == 2) return code;
  return b_.apply(Op::Sub, {code, evaluator.value(operands[2], {channel})});
}

void WindowSums::finish(const Dims& point, const Accumulator& total, const Lanes& lanes) const {
  Evaluator evaluator(b_, lanes);
  evaluator.provide(anchor_, total.total());
  evaluator.store_result(point);
}

/// Loops over the taps that fall inside the input, along the axes of `position` that `tap` lacks.
void WindowSums::for_taps(const Dims& position, const Dims& tap,
                          const std::function<void(const Dims&)>& body) const {
  const size_t axis = tap.size();
  if (axis == position.size()) return body(tap);
  const Dim origin = position[axis] * window_.strides[axis] - window_.before[axis];
  const Dim& dilation = window_.dilations[axis];
  const Dim& length = anchor_->operands[0].shape()[axis + 1];
  b_.loop(max(ceil_div(-origin, dilation), 0),
          min(ceil_div(length - origin, dilation), window_.size[axis]), window_.size[axis],
          [&](const Dim& i) { for_taps(position, join(tap, {i}), body); });
}

}  // namespace trivet::cpu
