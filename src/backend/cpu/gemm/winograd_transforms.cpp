#include "backend/cpu/gemm/winograd_transforms.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace trivet::cpu {
namespace {

using Terms = std::vector<std::pair<double, loop::Value>>;

/// A sum of multiples, in one instruction for each term after the first, if a factor is 1.
loop::Value weighted_sum(loop::Builder& b, Terms terms) {
  std::erase_if(terms, [](const auto& term) { return term.first == 0; });
  std::ranges::partition(terms, [](const auto& term) { return term.first == 1; });
  loop::Value total;
  for (const auto& [factor, x] : terms) {
    if (!total) {
      total = factor == 1 ? x : b.apply(Op::Mul, {x, b.constant_like(x, factor)});
    } else if (std::abs(factor) == 1) {
      total = b.apply(factor > 0 ? Op::Add : Op::Sub, {total, x});
    } else {
      // With the sign on the other side, a factor and its negative share a register.
      total = b.mul_add(factor > 0 ? x : b.apply(Op::Neg, {x}),
                        b.constant_like(x, std::abs(factor)), total);
    }
  }
  return total;
}

}  // namespace

/// The points +p and -p share their sums over the even elements, and over the odd ones.
Vectors transform_input(loop::Builder& b, const WinogradAxis& axis, const Vectors& x) {
  const WinogradAxis::Matrix matrix = axis.input();
  const auto half = [&](size_t point, size_t first, double scale) {
    Terms terms;
    for (size_t i = first; i < x.size(); i += 2) terms.emplace_back(matrix[point][i] / scale, x[i]);
    return weighted_sum(b, terms);
  };
  Vectors points{half(0, 0, 1)};
  for (const double p : axis.pairs()) {
    const loop::Value even = half(points.size(), 0, 1);
    const loop::Value odd = half(points.size(), 1, p);
    for (const double root : {p, -p}) points.push_back(weighted_sum(b, {{1, even}, {root, odd}}));
  }
  if (x.size() > 1) points.push_back(half(points.size(), 1, 1));
  return points;
}

Vectors transform_weights(loop::Builder& b, const WinogradAxis& axis, const Vectors& taps) {
  Vectors points{taps.front()};
  for (const double p : axis.pairs()) {
    std::array<Terms, 2> halves;
    for (size_t i = 0; i < taps.size(); ++i) halves[i % 2].emplace_back(std::pow(p, i), taps[i]);
    const loop::Value even = weighted_sum(b, halves[0]);
    const loop::Value odd = weighted_sum(b, halves[1]);
    for (const Op op : {Op::Add, Op::Sub}) points.push_back(b.apply(op, {even, odd}));
  }
  if (taps.size() > 1) points.push_back(taps.back());
  return points;
}

/// Output j is the sum of each point's value times its j-th power.
Vectors transform_output(loop::Builder& b, const WinogradAxis& axis, const Vectors& x) {
  if (x.size() == 1) return x;
  const auto factor = [&](size_t i) {
    return axis.is_whole ? static_cast<double>(axis.denominator()) / axis.divisors()[i] : 1;
  };
  std::vector<Terms> terms(axis.outputs);
  terms.front().emplace_back(factor(0), x.front());
  terms.back().emplace_back(factor(x.size() - 1), x.back());
  for (size_t i = 1; const double p : axis.pairs()) {
    const loop::Value even = b.apply(Op::Add, {x[i], x[i + 1]});
    const loop::Value odd = b.apply(Op::Sub, {x[i], x[i + 1]});
    for (size_t j = 0; j < terms.size(); ++j)
      terms[j].emplace_back(std::pow(p, j) * factor(i), j % 2 == 0 ? even : odd);
    i += 2;
  }
  Vectors outputs;
  for (const Terms& sum : terms) outputs.push_back(weighted_sum(b, sum));
  return outputs;
}

}  // namespace trivet::cpu
