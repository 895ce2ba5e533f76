#include "backend/cpu/gemm/outliers.h"

#include <bit>
#include <numeric>

#include "backend/cpu/gemm/direct_sums.h"

namespace trivet::cpu {

using Vectors = std::vector<loop::Value>;

Outliers::Outliers(KernelBuilder& b, const Gemm& gemm, const Dim& tiles, int lanes)
    : b_(b),
      is_pruned_(gemm.anchor->as<attr::Conv>().pruned),
      lines_(gemm.winograd[0].points()),
      columns_(gemm.winograd[1].points()),
      ring_length_(std::bit_ceil<uint64_t>(columns_)),
      lanes_(std::min<int>(lanes, std::bit_ceil<uint64_t>((gemm.k / gemm.points).value()))),
      cells_(b.scratch(DType::F32, ring_length_ * lines_ * lanes_)),
      verdicts_(b.scratch(DType::Bool, tiles)) {}

loop::Value Outliers::start_cells(const Dim& margin) const {
  const loop::Value start = select(b_.holds(margin), number(energy_of_zeros), number(0));
  return b_.variable(b_.broadcast(start, lanes_));
}

void Outliers::add(const loop::Value& cells, const loop::Value& channels,
                   const Lanes& lanes) const {
  const loop::Value sum = b_.mul_add(channels, channels, b_.get(cells));
  b_.set(cells, lanes.mask ? select(lanes.mask, sum, b_.get(cells)) : sum);
}

void Outliers::note(int64_t line, const Dim& column, const loop::Value& cells) const {
  b_.store(cells_at(line, column), b_.get(cells));
}

/// A cell is drowned if the tile's peak is beyond its range. Dead channels have such cells in any
/// tile, so it takes all of a pixel's, or two thirds of the tile's.
void Outliers::judge(const Dim& tile, const Dim& first_column) const {
  const loop::Value peak = peak_of(first_column);
  const loop::Value least = b_.apply(Op::Mul, {peak, number(1 / widest_range)});
  // Zeros have no scale, so they count only where 1, the scale of a bias, would be drowned. Those
  // of padding or of a relu count only with pruned weights, since no other sum sees them alone.
  const auto unless_small = [&](double x) {
    return select(less(least, number(1)), number(energy_of_zeros), number(x));
  };
  const loop::Value empty_pixel = unless_small(is_pruned_ ? -1 : 0);
  const loop::Value empty_cell = unless_small(is_pruned_ ? -1 : energy_of_zeros);
  const loop::Value votes = b_.variable(b_.broadcast(number(0), lanes_));
  const loop::Value has_drowned_pixel = b_.variable(b_.constant(make_scalar(DType::Bool, 0)));
  for_lines(first_column, [&](const Vectors& pixels) {
    for (const loop::Value& cells : pixels) {
      const loop::Value are_clear = less(least, cells);
      const loop::Value counted =
          b_.apply(Op::Add, {b_.get(votes), select(are_clear, number(-2), number(1))});
      b_.set(votes, select(less(empty_cell, cells), counted, b_.get(votes)));
      b_.when(b_.any(are_clear), {}, [&] {
        b_.set(has_drowned_pixel,
               b_.apply(Op::Or, {b_.get(has_drowned_pixel), b_.any(less(empty_pixel, cells))}));
      });
    }
  });
  const loop::Value are_most_drowned = less(number(0), b_.fold_lanes(Op::Add, b_.get(votes)));
  b_.store(b_.offset(verdicts_, tile),
           b_.apply(Op::Or, {b_.get(has_drowned_pixel), are_most_drowned}));
}

loop::Value Outliers::lie_in(const Dim& tile) const {
  return b_.load(b_.offset(verdicts_, tile), 1);
}

loop::Value Outliers::cells_at(const Dim& line, const Dim& column) const {
  return b_.offset(cells_, (column % ring_length_ * lines_ + line) * lanes_);
}

void Outliers::for_lines(const Dim& first_column,
                         const std::function<void(const Vectors&)>& body) const {
  b_.loop(lines_, [&](const Dim& line) {
    Vectors pixels;
    for (int64_t i = 0; i < columns_; ++i)
      pixels.push_back(b_.load(cells_at(line, first_column + i), lanes_));
    body(pixels);
  });
}

loop::Value Outliers::peak_of(const Dim& first_column) const {
  // This is one instruction, where a maximum that passes NaN on is several.
  const auto larger = [&](const loop::Value& x, const loop::Value& y) {
    return select(less(x, y), y, x);
  };
  const loop::Value peaks = b_.variable(b_.broadcast(number(0), lanes_));
  for_lines(first_column, [&](const Vectors& pixels) {
    b_.set(peaks, larger(b_.get(peaks), std::accumulate(pixels.begin() + 1, pixels.end(),
                                                        pixels.front(), larger)));
  });
  return b_.fold_lanes(Op::Max, b_.get(peaks));
}

}  // namespace trivet::cpu
