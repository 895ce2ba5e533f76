#include "backend/cpu/gemm/winograd.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/cpu/gemm/direct_sums.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

using Vectors = std::vector<loop::Value>;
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

/// Output j is the sum of each point's value times its j-th power.
Vectors transform_output(loop::Builder& b, const WinogradAxis& axis, const Vectors& x) {
  if (x.size() == 1) return x;
  std::vector<Terms> terms(axis.outputs);
  terms.front().emplace_back(1, x.front());
  terms.back().emplace_back(1, x.back());
  for (size_t i = 1; const double p : axis.pairs()) {
    const loop::Value even = b.apply(Op::Add, {x[i], x[i + 1]});
    const loop::Value odd = b.apply(Op::Sub, {x[i], x[i + 1]});
    for (size_t j = 0; j < terms.size(); ++j)
      terms[j].emplace_back(std::pow(p, j), j % 2 == 0 ? even : odd);
    i += 2;
  }
  Vectors outputs;
  for (const Terms& sum : terms) outputs.push_back(weighted_sum(b, sum));
  return outputs;
}

/// Where a tile lies along a spatial axis. With a dilation, the pixels that far apart make an image
/// of their own, and the tiles cover one such image after another.
struct Span {
  Span(const Gemm& gemm, const Dims& tile, int axis)
      : step(Window::of(*gemm.anchor).dilations[axis]), number(tile[axis + 1]) {
    if (step != 1) {
      const Dim per_image = gemm.m.end()[axis - 2] / step;
      first = number / per_image;
      number = number % per_image;
    }
    first = first + number * gemm.winograd[axis].outputs * step;
  }

  Dim step;
  Dim number;  ///< Within its image.
  Dim first;   ///< The pixel of the result.
};

/// Each column of a tile is transformed downwards into a ring, where the next tile finds those that
/// the two share. Each line of the ring is then transformed across.
class WinogradTiles : public ALoader {
 public:
  WinogradTiles(KernelBuilder& b, const Gemm& gemm, const RowBlocks& blocks,
                const Outliers& outliers, int lanes)
      : b_(b),
        gemm_(gemm),
        down_(gemm.winograd[0]),
        across_(gemm.winograd[1]),
        blocks_(blocks),
        outliers_(outliers),
        ring_length_(std::bit_ceil<uint64_t>(across_.points())) {
    taps = gemm.points;
    run = gemm.k / taps;
    // A vector that is longer than a run would be stored in pieces.
    if (run % interleaved_run == 0 && lanes <= interleaved_run) interleaved = blocks.tile_rows;
    // One more cache line keeps strides of a power of two apart in the cache.
    pixel_stride_ = ceil_div(run, lanes) * lanes;
    line_stride_ = ring_length_ * pixel_stride_ + per_line(DType::F32);
    row_stride_ = pixel_stride_ + (run % 256 == 0 ? per_line(DType::F32) : 0);
    ring_ = b.scratch(DType::F32, down_.points() * line_stride_);
    tiles_ =
        b.scratch(DType::F32, ceil_div(blocks.longest, blocks.tile_rows) * taps * tap_offset(1));
  }

  void pack(const Dim& count) override {
    blocks_.for_tiles(b_, count, [&](const RowTile& rows) {
      b_.loop(0, rows.height, blocks_.tile_rows, [&](const Dim& r) { transform(rows, r); });
    });
  }

  loop::Value row(const Row& row) override {
    return b_.offset(tiles_, place(row.tile, row.within, 0));
  }
  Dim tap_offset(const Dim& tap) const override { return tap * blocks_.tile_rows * row_stride_; }

 private:
  using Load = std::function<loop::Value(const Dim& y, const Dim& channel, const Lanes&)>;

  void transform(const RowTile& rows, const Dim& r) {
    const Dims tile = gemm_.position(item(), b_.let(first() + rows.start + r, blocks_.rows));
    const Dim number = Span(gemm_, tile, 1).number;
    const Dim shared = min(min(rows.start + r, number), 1) * (across_.taps - 1);
    b_.loop(shared, across_.points(), across_.points(),
            [&](const Dim& column) { transform_down(tile, column); });
    b_.loop(down_.points(),
            [&](const Dim& line) { transform_across(rows.number, r, number, line); });
    outliers_.judge(rows.start + r, number * across_.outputs);
  }

  /// Of a channel at the first point. The rows of a microkernel, its `seat`, lie together.
  Dim place(const Dim& seat, const Dim& r, const Dim& channel) const {
    const Dim start = seat * tap_offset(taps);
    if (interleaved == 1) return start + r * row_stride_ + channel;
    return start + (channel / interleaved_run * interleaved + r) * interleaved_run +
           channel % interleaved_run;
  }

  Dim ring_place(const Dim& line, const Dim& tile, const Dim& column) const {
    return line * line_stride_ + (tile * across_.outputs + column) % ring_length_ * pixel_stride_;
  }

  void for_channels(const KernelBuilder::VectorBody& body) {
    b_.for_vectors(0, run, run, outliers_.lanes(), body);
  }

  void transform_down(const Dims& tile, const Dim& column) {
    const Value input = gemm_.input();
    const Dims& before = Window::of(*gemm_.anchor).before;
    const Span down(gemm_, tile, 0);
    const Span across(gemm_, tile, 1);
    const Dim x = across.first + column * across.step - before[1];
    const Dim top = down.first - before[0];
    const Dim bottom = top + (down_.points() - 1) * down.step;
    const auto fill = [&](const Load& load) {
      Vectors cells;
      for (int64_t i = 0; i < down_.points(); ++i)
        cells.push_back(outliers_.start_cells(gemm_.margin({top + i * down.step, x})));
      for_channels([&](const Dim& c, const Lanes& lanes) {
        Vectors elements;
        for (int64_t i = 0; i < down_.points(); ++i) {
          elements.push_back(load(top + i * down.step, gemm_.group(item()) * run + c, lanes));
          outliers_.add(cells[i], elements.back(), lanes);
        }
        for (int64_t line = 0; const loop::Value& point : transform_input(b_, down_, elements))
          b_.write({ring_, ring_place(line++, across.number, column) + c}, point, {lanes.count});
      });
      for (int64_t i = 0; i < down_.points(); ++i)
        outliers_.note(i, across.number * across_.outputs + column, cells[i]);
    };
    const auto inner = [&](const Dim& y, const Dim& channel, const Lanes& lanes) {
      return b_.broadcast(Evaluator(b_, lanes).value(input, {tile[0], y, x, channel}), lanes.count);
    };
    const auto edge = [&](const Dim& y, const Dim& channel, const Lanes& lanes) {
      const loop::Value element = b_.variable(b_.constant(make_scalar(DType::F32, 0), lanes.count));
      b_.when_holds(gemm_.margin({y, x}), [&] { b_.set(element, inner(y, channel, lanes)); });
      return b_.get(element);
    };
    b_.when_holds(
        min(gemm_.margin({top, x}), gemm_.margin({bottom, x})), [&] { fill(inner); },
        [&] { fill(edge); });
  }

  void transform_across(const Dim& seat, const Dim& r, const Dim& tile, const Dim& line) {
    for_channels([&](const Dim& c, const Lanes& lanes) {
      Vectors elements;
      for (int64_t i = 0; i < across_.points(); ++i)
        elements.push_back(b_.read({ring_, ring_place(line, tile, i) + c}, {lanes.count}));
      for (Dim tap = line * across_.points();
           const loop::Value& point : transform_input(b_, across_, elements)) {
        b_.write({tiles_, place(seat, r, c) + tap_offset(tap)}, point,
                 interleaved == 1 ? Lanes{lanes.count} : lanes);
        tap = tap + 1;
      }
    });
  }

  KernelBuilder& b_;
  const Gemm& gemm_;
  WinogradAxis down_;
  WinogradAxis across_;
  const RowBlocks& blocks_;
  const Outliers& outliers_;
  int64_t ring_length_;  ///< In columns.
  Dim pixel_stride_;
  Dim line_stride_;
  Dim row_stride_;
  loop::Value ring_;
  loop::Value tiles_;
};

class WinogradOutput : public OutputTransform {
 public:
  WinogradOutput(KernelBuilder& b, const Gemm& gemm, const Panels& panels, OutputStage& stage,
                 const Outliers& outliers)
      : OutputTransform(b, gemm, panels, stage),
        outliers_(outliers),
        lanes_(panels.microkernel.lanes),
        pixels_(b.scratch(DType::F32,
                          gemm.winograd[0].outputs * gemm.winograd[1].outputs * panels.width)) {}

  bool can_be_bypassed() const override { return false; }

  void prefetch(const Dims& tile, const Dim& panel) override {
    for_pixels(tile, [&](const Dims& pixel, const loop::Value&) { stage.prefetch(pixel, panel); });
  }

  void put(const ResultRow& row, const loop::Value& sums) override {
    const loop::Value has_outlier = outliers_.lie_in(row.number);
    repair(row, transform(sums), has_outlier);
    for_pixels(row.position,
               [&](const Dims& pixel, const loop::Value& own) { pass_on(pixel, row.panel, own); });
  }

 private:
  /// Gets a pixel's position, and where `transform` leaves its sums.
  using PixelBody = std::function<void(const Dims&, const loop::Value&)>;

  /// Over the pixels of a tile that lie inside the image.
  void for_pixels(const Dims& tile, const PixelBody& body) const {
    const auto along = [&](int axis, const std::function<void(const Dim&, const Dim&)>& inner) {
      const Span span(gemm, tile, axis);
      const int64_t outputs = gemm.winograd[axis].outputs;
      const Dim& size = gemm.anchor.dim(axis + 1);
      const bool is_whole = size % (outputs * span.step) == 0;
      b.loop(0, is_whole ? outputs : min(ceil_div(size - span.first, span.step), outputs), outputs,
             [&](const Dim& i) { inner(i, span.first + i * span.step); });
    };
    along(0, [&](const Dim& i, const Dim& y) {
      along(1, [&](const Dim& j, const Dim& x) {
        body({tile[0], y, x}, b.offset(pixels_, (i * gemm.winograd[1].outputs + j) * panels.width));
      });
    });
  }

  /// `sums` has a panel's width of floats for each point. Returns the least energy with which a
  /// pixel stands clear of the tile's rounding errors.
  loop::Value transform(const loop::Value& sums) const {
    const WinogradAxis& down = gemm.winograd[0];
    const WinogradAxis& across = gemm.winograd[1];
    const loop::Value energies = b.variable(b.constant(make_scalar(DType::F32, 0), lanes_));
    b.loop(panels.width / lanes_, [&](const Dim& vector) {
      std::vector<Vectors> lines(down.outputs);
      for (int64_t x = 0; x < across.points(); ++x) {
        Vectors column;
        for (int64_t y = 0; y < down.points(); ++y)
          column.push_back(b.load(
              b.offset(sums, (y * across.points() + x) * panels.width + vector * lanes_), lanes_));
        b.set(energies, b.apply(Op::Add, {b.get(energies), energy(b, column)}));
        for (size_t y = 0; const loop::Value& half : transform_output(b, down, column))
          lines[y++].push_back(half);
      }
      for (int64_t pixel = 0; const Vectors& line : lines) {
        for (const loop::Value& output : transform_output(b, across, line))
          b.store(b.offset(pixels_, pixel++ * panels.width + vector * lanes_), output);
      }
    });
    const loop::Value total = b.fold_lanes(Op::Add, b.get(energies));
    return b.apply(Op::Mul, {total, b.constant_like(total, 1 / widest_range)});
  }

  /// Sums all of a tile directly if it has an outlier, or a pixel with less energy than `least`. A
  /// sparse image has many that see only zeros. Those are 0, unless `least` is a NaN.
  void repair(const ResultRow& row, const loop::Value& least, const loop::Value& has_outlier) {
    const loop::Value all_sound = b.variable(b.apply(Op::Not, {has_outlier}));
    for_pixels(row.position, [&](const Dims& pixel, const loop::Value& sums) {
      // Testing each lane asks a little more than their sum would, and takes no shuffles.
      const loop::Value are_clear = b.apply(Op::Less, {least, energy(b, load_row(sums))});
      b.when(b.any(are_clear), {}, [&] {
        for (int64_t column = 0; column < panels.width; column += lanes_)
          b.store(b.offset(sums, column), b.constant(make_scalar(DType::F32, 0), lanes_));
        const loop::Value is_zero = sees_only_zeros(b, gemm, row.item, pixel, lanes_);
        const loop::Value so_far =
            b.apply(Op::And, {b.get(all_sound), b.apply(Op::Equal, {least, least})});
        b.set(all_sound, b.apply(Op::And, {so_far, is_zero}));
      });
    });
    b.when(b.get(all_sound), {}, [&] {
      for_pixels(row.position, [&](const Dims& pixel, const loop::Value& sums) {
        sum_directly(b, gemm, panels, row.item, pixel, row.panel, sums);
      });
    });
  }

  const Outliers& outliers_;
  int lanes_;
  loop::Value pixels_;
};

}  // namespace

std::unique_ptr<ALoader> make_winograd_tiles(KernelBuilder& b, const Gemm& gemm,
                                             const RowBlocks& blocks, const Outliers& outliers,
                                             int lanes) {
  return std::make_unique<WinogradTiles>(b, gemm, blocks, outliers, lanes);
}

std::unique_ptr<OutputTransform> make_winograd_output(KernelBuilder& b, const Gemm& gemm,
                                                      const Panels& panels, OutputStage& stage,
                                                      const Outliers& outliers) {
  return std::make_unique<WinogradOutput>(b, gemm, panels, stage, outliers);
}

}  // namespace trivet::cpu
