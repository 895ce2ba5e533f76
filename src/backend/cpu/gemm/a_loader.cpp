#include "backend/cpu/gemm/a_loader.h"

#include "backend/evaluator.h"
#include "ir/primitives/builder.h"
#include "ir/primitives/widening_conv.h"

namespace trivet::cpu {
namespace {

/// The first operand's index, where each row is a single run.
Dims row_element(const Gemm& gemm, const Dims& item, const Dim& row, const Dim& k) {
  const Dims position = gemm.position(item, row);
  if (!gemm.is_conv()) return join(position, {k});
  const Dims at =
      Window::of(*gemm.anchor).coordinates(part(position, 1), Dims(position.size() - 1, 0));
  return join(join({position[0]}, at), {item[1] * gemm.k + k});
}

void for_vectors_to_copy(KernelBuilder& b, DType type, const Dim& count, int lanes,
                         const KernelBuilder::VectorBody& body) {
  if (is_integer(type)) return b.for_overlapping_vectors(count, lanes, body);
  b.for_vectors(0, count, count, lanes, body);
}

/// Rows that a tile can read where they lie.
class DirectRows : public ALoader {
 public:
  DirectRows(KernelBuilder& b, const Gemm& gemm, int64_t ways) : b_(b), gemm_(gemm) {
    run = gemm.k;
    interleaved = ways;
  }

  /// How many rows are interleaved, if they can be read so.
  static std::optional<int64_t> find(const KernelBuilder& b, const Gemm& gemm) {
    const Dims item = variables(gemm.batch);
    const Dim row = Dim::variable(product(gemm.m));
    const auto at = [&](const Dim& k) {
      return b.locate(gemm.input(), row_element(gemm, item, row, k));
    };
    const Dim k = Dim::variable(gemm.row_length());
    if (!at(k)) return std::nullopt;
    if (!depends_on(at(k)->address - k, k)) return 1;
    if (gemm.k % interleaved_run != 0) return std::nullopt;
    const Dim turn = Dim::variable(gemm.k / interleaved_run);
    const Dim within = Dim::variable(interleaved_run);
    const Dim start = at(0)->address;
    const Dim ways = (at(interleaved_run)->address - start) / interleaved_run;
    const bool fits = ways.is_constant() && ways.value() > 1 &&
                      at(turn * interleaved_run + within)->address ==
                          start + turn * ways * interleaved_run + within;
    return fits ? std::optional(ways.value()) : std::nullopt;
  }

  loop::Value row(const Row& row) override {
    const Location at = *b_.locate(gemm_.input(), row_element(gemm_, item(), row.number, 0));
    return b_.offset(at.buffer, at.address);
  }

 private:
  KernelBuilder& b_;
  const Gemm& gemm_;
};

/// Rows that have to be computed, or gathered.
class PackedRows : public ScratchRows {
 public:
  PackedRows(KernelBuilder& b, const Gemm& gemm, const Dim& most_rows,
             const Microkernel& microkernel)
      : ScratchRows(b, gemm, most_rows, microkernel.type.a),
        lanes_(microkernel.lanes * microkernel.type.kr),
        type_(microkernel.type.a) {}

 private:
  void pack_row(const Dim& place, const Dim& number) override {
    for_vectors_to_copy(b, type_, gemm.row_length(), lanes_, [&](const Dim& k, const Lanes& lanes) {
      const Dims index = row_element(gemm, item(), number, k);
      const loop::Value x = Evaluator(b, lanes).value(gemm.input(), index);
      b.write(element(place, k), b.convert(x, type_), lanes);
    });
  }

  int lanes_;
  DType type_;
};

/// The lines of a convolution's padded input that a block of output pixels sees. In it, the taps
/// along the last axis are adjacent unless they are dilated, and so make one run.
class LineBuffer : public ALoader {
 public:
  LineBuffer(KernelBuilder& b, const Gemm& gemm, const Dim& most_rows,
             const Microkernel& microkernel)
      : b_(b),
        gemm_(gemm),
        window_(Window::of(*gemm.anchor)),
        type_(microkernel.type.a),
        lanes_(microkernel.lanes * microkernel.type.kr),
        channels_(gemm.channels()),
        pixels_per_line_(product(part(gemm.m, 1))),
        runs_(window_, channels_, microkernel.type.kr) {
    for (size_t axis = 0; axis < gemm.m.size(); ++axis)
      shape_.push_back(window_.covered_length(axis, gemm.m[axis]));
    shape_[0] =
        window_.covered_length(0, min(ceil_div(most_rows - 1, pixels_per_line_) + 1, gemm.m[0]));
    strides_ = part(dense_strides(join(shape_, {channels_})), 0, -1);
    scratch_ = b.scratch(type_, shape_[0] * strides_[0] + runs_.padded - runs_.length);
    taps = product(runs_.shape);
    run = runs_.padded;
    if (gemm.order()) list_steps(microkernel);
  }

  void pack(const Dim& count) override {
    const Dim lines = (first() + count - 1) / pixels_per_line_ - first_line() + 1;
    b_.loop(0, window_.covered_length(0, lines), shape_[0], [&](const Dim& line) {
      const Dims pixel{line};
      if (shape_.size() == 1) return pack_pixel(pixel);
      b_.loops(part(shape_, 1, -1), [&](const Dims& rest) { pack_line(join(pixel, rest)); });
    });
  }

  loop::Value row(const Row& row) override {
    Dims position = unflatten(row.number, gemm_.m);
    position[0] = position[0] - first_line();
    return b_.offset(scratch_, scaled_offset(position, window_.strides));
  }

  Dim tap_offset(const Dim& tap) const override {
    return scaled_offset(unflatten(tap, runs_.shape), window_.dilations);
  }

 private:
  void list_steps(const Microkernel& microkernel) {
    const int kr = microkernel.type.kr;
    const Dim steps = run / kr;
    step_offsets = b_.scratch(DType::I64, taps * steps);
    b_.loop(taps, [&](const Dim& tap) {
      const Dim start = scaled_offset(unflatten(tap, runs_.shape), window_.dilations);
      b_.for_overlapping_vectors(
          steps, microkernel.lanes / 2, [&](const Dim& i, const Lanes& lanes) {
            b_.write({step_offsets, tap * steps + i}, b_.index(start + i * kr), lanes);
          });
    });
    taps = 1;
    run = gemm_.k;
  }

  Dim first_line() const { return first() / pixels_per_line_; }

  Dim scaled_offset(Dims index, const Dims& steps) const {
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = index[axis] * steps[axis];
    return dot(index, strides_);
  }

  Dims coordinates(const Dims& pixel) const {
    Dims at;
    for (size_t axis = 0; axis < pixel.size(); ++axis)
      at.push_back(pixel[axis] - window_.before[axis]);
    at[0] = at[0] + first_line() * window_.strides[0];
    return at;
  }

  /// The pixels along the last axis: padding, those of the input, and padding again.
  void pack_line(const Dims& line) {
    const Dim& length = shape_.back();
    const auto span = [&](const Dim& begin, const Dim& end, bool padding) {
      if (!padding && copies_lines_whole(line)) return copy_line(line, begin, end - begin);
      b_.loop(begin, end, length, [&](const Dim& x) { fill(join(line, {x}), padding); });
    };
    const Dim begin = min(max(window_.before.back(), 0), length);
    const Dim end = min(max(window_.before.back() + gemm_.input().dim(-2), begin), length);
    b_.when_holds(
        gemm_.margin(coordinates(line)),
        [&] {
          span(0, begin, true);
          span(begin, end, false);
          span(end, length, true);
        },
        [&] { span(0, length, true); });
  }

  std::optional<Location> source(const Dims& pixel, const Dim& channel) const {
    return b_.locate(gemm_.input(), join(join({item()[0]}, coordinates(pixel)), {channel}));
  }

  /// Whether the pixels are a few codes each, and follow each other as they do in the buffer.
  bool copies_lines_whole(const Dims& line) const {
    if (!is_integer(type_) || !proves_le(channels_, lanes_ - 1) || gemm_.batch[1] != 1)
      return false;
    const Dim x = Dim::variable(shape_.back());
    const Dim c = Dim::variable(channels_);
    const std::optional<Location> at = source(join(line, {x}), c);
    return at && at->address - source(join(line, {0}), 0)->address == x * channels_ + c;
  }

  void copy_line(const Dims& line, const Dim& begin, const Dim& pixels) {
    const Dims first = join(line, {begin});
    const Location from = source(first, 0).value();
    b_.for_overlapping_vectors(pixels * channels_, lanes_, [&](const Dim& i, const Lanes& lanes) {
      const loop::Value x = b_.read({from.buffer, from.address + i}, lanes);
      b_.write({scratch_, dot(first, strides_) + i}, b_.convert(x, type_), lanes);
    });
  }

  void pack_pixel(const Dims& pixel) {
    b_.when_holds(
        gemm_.margin(coordinates(pixel)), [&] { fill(pixel, false); }, [&] { fill(pixel, true); });
  }

  void fill(const Dims& pixel, bool padding) {
    const auto copy = [&](const Dim& c, const Lanes& lanes) {
      const Dims index = join(join({item()[0]}, coordinates(pixel)), {item()[1] * channels_ + c});
      const loop::Value x = padding ? padding_of(b_, gemm_, item()[0], type_)
                                    : Evaluator(b_, lanes).value(gemm_.input(), index);
      b_.write({scratch_, dot(pixel, strides_) + c}, b_.convert(x, type_), lanes);
    };
    if (!proves_le(channels_, 4) || !channels_.is_constant())
      return for_vectors_to_copy(b_, type_, channels_, lanes_, copy);
    // A picture's few channels are written out, since they often lie in planes of their own.
    for (int64_t c = 0; c < channels_.value(); ++c) copy(c, {});
  }

  KernelBuilder& b_;
  const Gemm& gemm_;
  Window window_;
  DType type_;
  int lanes_;
  Dim channels_;  ///< Of one group.
  Dim pixels_per_line_;
  Runs runs_;
  Dims shape_;  ///< Of the largest buffer, in pixels.
  Dims strides_;
  loop::Value scratch_;
};

}  // namespace

ScratchRows::ScratchRows(KernelBuilder& b, const Gemm& gemm, const Dim& most_rows, DType type)
    : b(b),
      gemm(gemm),
      most_rows_(most_rows),
      // One more cache line keeps rows of a power of two apart in the cache.
      stride_((ceil_div(gemm.row_length(), per_line(type)) + 1) * per_line(type)),
      rows_(b.scratch(type, most_rows * stride_)) {
  run = gemm.k;
}

void ScratchRows::pack(const Dim& count) {
  b.loop(0, count, most_rows_,
         [&](const Dim& place) { pack_row(place, b.let(first() + place, product(gemm.m))); });
}

loop::Value ScratchRows::row(const Row& row) {
  return b.offset(rows_, (row.number - first()) * stride_);
}

loop::Value padding_of(KernelBuilder& b, const Gemm& gemm, const Dim& image, DType type) {
  if (!is_widening(*gemm.anchor)) return b.constant(make_scalar(type, 0));
  return b.convert(Evaluator(b, {}).value(gemm.operands[2], {image}), type);
}

std::unique_ptr<ALoader> make_a_loader(KernelBuilder& b, const Gemm& gemm, const Dim& most_rows,
                                       const Microkernel& microkernel) {
  if (gemm.has_window()) return std::make_unique<LineBuffer>(b, gemm, most_rows, microkernel);
  const std::optional<int64_t> ways = DirectRows::find(b, gemm);
  if (ways && (ways == 1 || microkernel.takes_interleaved_rows()) &&
      gemm.input().dtype() == microkernel.type.a)
    return std::make_unique<DirectRows>(b, gemm, *ways);
  return std::make_unique<PackedRows>(b, gemm, most_rows, microkernel);
}

}  // namespace trivet::cpu
