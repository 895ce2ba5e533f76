#include <bit>
#include <numeric>

#include "backend/cpu/gemm/winograd.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

/// Each column of a tile is transformed downwards into a ring, where the next tile finds those that
/// the two share. Each line of the ring is then transformed across.
class WinogradTiles : public ALoader {
 public:
  WinogradTiles(KernelBuilder& b, const Gemm& gemm, const RowBlocks& blocks,
                const Outliers* outliers, const Microkernel& microkernel)
      : b_(b),
        gemm_(gemm),
        down_(gemm.winograd[0]),
        across_(gemm.winograd[1]),
        blocks_(blocks),
        outliers_(outliers),
        type_(microkernel.type.a),
        ring_length_(std::bit_ceil<uint64_t>(across_.points())) {
    taps = gemm.points;
    run = gemm.k / taps;
    const int lanes = microkernel.lanes * microkernel.type.kr;
    // Bytes are slow to mask.
    lanes_ =
        outliers != nullptr ? outliers->lanes() : static_cast<int>(std::gcd(run.value(), lanes));
    // A vector that is longer than a run would be stored in pieces.
    if (run % interleaved_run == 0 && lanes <= interleaved_run && is_float(type_))
      interleaved = blocks.tile_rows;
    // One more cache line keeps strides of a power of two apart in the cache.
    pixel_stride_ = ceil_div(run, lanes) * lanes;
    line_stride_ = ring_length_ * pixel_stride_ + per_line(type_);
    row_stride_ = pixel_stride_ + (run % (16 * per_line(type_)) == 0 ? per_line(type_) : 0);
    ring_ = b.scratch(type_, down_.points() * line_stride_);
    tiles_ = b.scratch(type_, ceil_div(blocks.longest, blocks.tile_rows) * taps * tap_offset(1));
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
    const Dim number = TileSpan(gemm_, tile, 1).number;
    const Dim shared = min(min(rows.start + r, number), 1) * (across_.taps - 1);
    b_.loop(shared, across_.points(), across_.points(),
            [&](const Dim& column) { transform_down(tile, column); });
    b_.loop(down_.points(),
            [&](const Dim& line) { transform_across(rows.number, r, number, line); });
    if (outliers_ != nullptr) outliers_->judge(rows.start + r, number * across_.outputs);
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
    b_.for_vectors(0, run, run, lanes_, body);
  }

  void transform_down(const Dims& tile, const Dim& column) {
    const Value input = gemm_.input();
    const Dims& before = Window::of(*gemm_.anchor).before;
    const TileSpan down(gemm_, tile, 0);
    const TileSpan across(gemm_, tile, 1);
    const Dim x = across.first + column * across.step - before[1];
    const Dim top = down.first - before[0];
    const Dim bottom = top + (down_.points() - 1) * down.step;
    const auto fill = [&](const Load& load) {
      Vectors cells;
      for (int64_t i = 0; outliers_ != nullptr && i < down_.points(); ++i)
        cells.push_back(outliers_->start_cells(gemm_.margin({top + i * down.step, x})));
      for_channels([&](const Dim& c, const Lanes& lanes) {
        Vectors elements;
        for (int64_t i = 0; i < down_.points(); ++i) {
          elements.push_back(load(top + i * down.step, gemm_.group(item()) * run + c, lanes));
          if (outliers_ != nullptr) outliers_->add(cells[i], elements.back(), lanes);
        }
        for (int64_t line = 0; const loop::Value& point : transform_input(b_, down_, elements))
          b_.write({ring_, ring_place(line++, across.number, column) + c}, point, {lanes.count});
      });
      for (int64_t i = 0; i < std::ssize(cells); ++i)
        outliers_->note(i, across.number * across_.outputs + column, cells[i]);
    };
    const auto inner = [&](const Dim& y, const Dim& channel, const Lanes& lanes) {
      const loop::Value element = Evaluator(b_, lanes).value(input, {tile[0], y, x, channel});
      return b_.broadcast(b_.convert(element, type_), lanes.count);
    };
    const auto edge = [&](const Dim& y, const Dim& channel, const Lanes& lanes) {
      const loop::Value element =
          b_.variable(b_.broadcast(padding_of(b_, gemm_, tile[0], type_), lanes.count));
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
  const Outliers* outliers_;
  DType type_;
  int lanes_;            ///< Of channels at a time.
  int64_t ring_length_;  ///< In columns.
  Dim pixel_stride_;
  Dim line_stride_;
  Dim row_stride_;
  loop::Value ring_;
  loop::Value tiles_;
};

}  // namespace

std::unique_ptr<ALoader> make_winograd_tiles(KernelBuilder& b, const Gemm& gemm,
                                             const RowBlocks& blocks, const Outliers* outliers,
                                             const Microkernel& microkernel) {
  return std::make_unique<WinogradTiles>(b, gemm, blocks, outliers, microkernel);
}

}  // namespace trivet::cpu
