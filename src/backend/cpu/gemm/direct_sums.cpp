#include "backend/cpu/gemm/direct_sums.h"

#include <limits>

#include "backend/evaluator.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

/// Reading an index back keeps the arithmetic on it inside the rare branch.
Dim read_back(KernelBuilder& b, const Dim& i, const Dim& extent) {
  return b.bind(b.get(b.variable(b.index(i))), extent);
}

Dims read_back(KernelBuilder& b, const Gemm& gemm, const Dims& pixel) {
  Dims position;
  for (const Dim& i : pixel)
    position.push_back(read_back(b, i, gemm.anchor.dim(std::ssize(position))));
  return position;
}

}  // namespace

loop::Value energy(loop::Builder& b, const std::vector<loop::Value>& vectors) {
  loop::Value total = b.constant_like(vectors.front(), energy_of_zeros);
  for (const loop::Value& x : vectors) total = b.mul_add(x, x, total);
  return total;
}

loop::Value are_finite(loop::Builder& b, const std::vector<loop::Value>& vectors) {
  const loop::Value total = energy(b, vectors);
  const loop::Value infinity = b.constant_like(total, std::numeric_limits<double>::infinity());
  return b.fold_lanes(Op::And, b.apply(Op::Less, {total, infinity}));
}

loop::Value sees_only_zeros(KernelBuilder& b, const Gemm& gemm, const Dims& item, const Dims& pixel,
                            int lanes) {
  const Node& conv = *gemm.anchor;
  const Dims position = read_back(b, gemm, pixel);
  const Dim channels = gemm.k / gemm.points;
  const loop::Value all = b.variable(b.constant(make_scalar(DType::Bool, 1), lanes));
  b.loops(Window::of(conv).size, [&](const Dims& tap) {
    Dims source;
    for (size_t i = 0; i < tap.size(); ++i)
      source.push_back(position[i + 1] + tap[i] * Window::of(conv).dilations[i] -
                       Window::of(conv).before[i]);
    b.when_holds(gemm.margin(source), [&] {
      b.for_vectors(gemm.group(item) * channels, channels, channels, lanes,
                    [&](const Dim& channel, const Lanes& own) {
                      const loop::Value x = Evaluator(b, own).value(
                          gemm.input(), join(join({position[0]}, source), {channel}));
                      const loop::Value is_zero = b.apply(Op::Equal, {x, b.constant_like(x, 0)});
                      b.set(all, b.apply(Op::And, {b.get(all), is_zero}));
                    });
    });
  });
  return b.fold_lanes(Op::And, b.get(all));
}

void sum_directly(KernelBuilder& b, const Gemm& gemm, const Panels& panels, const Dims& item,
                  const Dims& pixel, const Dim& panel, const loop::Value& sums) {
  const Dims position = read_back(b, gemm, pixel);
  const Dim own = read_back(b, panel, panels.count);
  const Dim first = gemm.group(item) * gemm.n + own * panels.width;
  panels.for_long_vectors(own, [&](const Dim& column, const Lanes& lanes) {
    const loop::Value sum =
        Evaluator(b, lanes).value(gemm.anchor, join(position, {first + column}));
    b.write({sums, column}, b.convert(sum, sums.type.element), lanes);
  });
}

}  // namespace trivet::cpu
