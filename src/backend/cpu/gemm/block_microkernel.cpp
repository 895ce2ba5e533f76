#include "backend/cpu/gemm/block_microkernel.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace trivet::cpu {
namespace {

/// The longest span whose products an int32 can add up.
constexpr int64_t longest_span = INT32_MAX / (255 * 127);

}  // namespace

bool multiplies_integers(const BlockFormat& format, int64_t row_block) {
  constexpr int64_t run = BlockLayout::run;
  const bool is_regular = format.block == run / 2 || format.block % run == 0;
  const bool has_small_zeros = !format.zero_bits || (format.zero_bits <= 8 && format.bits < 8);
  return is_regular && has_small_zeros && !format.rounded && row_block <= longest_span &&
         (row_block == format.block || row_block == run);
}

/// Some vectors of a tile's columns, whose sums are in registers together.
class BlockMicrokernel::Strip {
 public:
  Strip(const BlockMicrokernel& owner, const RoundedRows& rows, const Tile& tile, Dim column,
        int vectors)
      : b_(owner.b_),
        owner_(owner),
        weights_(owner.weights_),
        a_(rows),
        rows_(tile.rows),
        memory_(tile.sums),
        lanes_(owner.shape.lanes),
        column_(std::move(column)),
        vectors_(vectors) {}

  /// While it goes through each run, it fetches from `ahead`, and then moves that on by `pace`.
  void multiply(const loop::Value& panel, const loop::Value& ahead, const Dim& pace) {
    const BlockLayout& layout = weights_.layout;
    ahead_ = ahead;
    pace_ = pace;
    b_.settle({});
    const loop::Value none = b_.constant(make_scalar(DType::F32, 0), lanes_);
    if (has_room_for_sums()) sums_ = variables([&](int) { return none; });
    for_each([&](int, int, size_t i) { set_sum(i, none); });
    const int64_t turn = std::max(a_.block, BlockLayout::run);
    b_.loop(weights_.panel_bytes / layout.group_bytes, [&](const Dim& group) {
      group_ = b_.offset(panel, group * layout.group_bytes);
      group_start_ = group * layout.group;
      b_.loop(layout.group / turn, [&](const Dim& i) {
        for (int64_t first = 0; first < turn; first += a_.span) add_span(i * turn, first);
      });
    });
    for (size_t i = 0; i < sums_.size(); ++i) b_.store(place_of_sum(i), b_.get(sums_[i]));
  }

 private:
  using Vectors = std::vector<loop::Value>;

  /// Some bits of each code, and what they count for.
  struct Digit {
    int shift;
    int64_t greatest;
  };

  /// `body` gets each row and vector, and the number of that pair.
  void for_each(const std::function<void(int, int, size_t)>& body) const {
    for (size_t i = 0; i < rows_.size() * vectors_; ++i)
      body(static_cast<int>(i) / vectors_, static_cast<int>(i) % vectors_, i);
  }

  /// One for each row and vector, from a value for each row.
  Vectors variables(const std::function<loop::Value(int)>& of_row) const {
    Vectors all;
    for (int r = 0; r < std::ssize(rows_); ++r) {
      const loop::Value x = of_row(r);
      for (int v = 0; v < vectors_; ++v) all.push_back(b_.variable(x));
    }
    return all;
  }

  /// Beside the integer sums, those of a streak, and a step's operands.
  bool has_room_for_sums() const {
    return std::ssize(rows_) * vectors_ * (owner_.has_dots_ ? 2 : 3) + 4 <= owner_.registers_;
  }

  loop::Value place_of_sum(size_t i) const {
    const auto [row, vector] = std::div(static_cast<int>(i), vectors_);
    return b_.offset(memory_, row * BlockLayout::width + column_ + vector * lanes_);
  }
  loop::Value sum(size_t i) const {
    return sums_.empty() ? b_.load(place_of_sum(i), lanes_) : b_.get(sums_[i]);
  }
  void set_sum(size_t i, const loop::Value& x) const {
    sums_.empty() ? b_.store(place_of_sum(i), x) : b_.set(sums_[i], x);
  }

  BlockReader::Place place(int vector) const { return {group_, column_ + vector * lanes_}; }
  loop::Value word(int64_t value) const {
    return b_.constant(make_integer(DType::U32, value), lanes_);
  }

  /// The span that is `first` weights past `turn`, which starts a run.
  void add_span(const Dim& turn, int64_t first) {
    const Dim k = turn + first;
    const auto start = [&](int r) { return a_.start(rows_[r], group_start_ + k); };
    // Beside streaks, the starts would only take up registers until the end.
    products_ = variables(
        [&](int r) { return owner_.has_dots_ ? start(r) : b_.bitcast(word(0), DType::I32); });
    centres_.clear();
    for (int v = 0; weights_.layout.zeros && v < vectors_; ++v) {
      const loop::Value own = b_.convert(weights_.zeros(place(v), k), DType::U32);
      loop::Value lift = b_.apply(Op::Sub, {word(weights_.greatest), own});
      for (const int shift : {8, 16})
        lift = b_.apply(Op::Or, {lift, b_.apply(Op::ShiftLeft, {lift, word(shift)})});
      centres_.push_back(lift);
    }
    const int begin = static_cast<int>(first) / BlockLayout::step;
    const int end =
        begin + static_cast<int>(std::min(a_.span, BlockLayout::run)) / BlockLayout::step;
    b_.loop(ceil_div(a_.span, BlockLayout::run),
            [&](const Dim& run) { add_steps(turn + run * BlockLayout::run, begin, end); });
    if (!owner_.has_dots_) {
      for_each([&](int r, int, size_t i) {
        b_.set(products_[i], b_.apply(Op::Add, {b_.get(products_[i]), start(r)}));
      });
    }
    scale_products(k);
  }

  void add_steps(const Dim& run, int begin, int end) {
    if (owner_.has_dots_) {
      for (int step = begin; step < end; ++step) add_step(products_, run, step, {0, 255});
    } else if (owner_.greatest_ <= INT8_MAX) {
      add_in_streaks(run, begin, end, {0, owner_.greatest_});
    } else {
      for (const int shift : {0, 4}) add_in_streaks(run, begin, end, {shift, 15});
    }
    if (end == BlockLayout::steps) b_.set(ahead_, b_.offset(b_.get(ahead_), pace_));
  }

  /// Without a dot product of four bytes, pairs of them are added up in 16 bits for as long as that
  /// cannot overflow.
  void add_in_streaks(const Dim& run, int begin, int end, Digit digit) {
    const auto safe =
        static_cast<unsigned>(INT16_MAX / (2 * INT8_MAX * std::max(digit.greatest, 1L)));
    const int length = std::min<int>(std::bit_floor(safe), end - begin);
    const auto halves = [&](int value) {
      return b_.constant(make_integer(DType::I16, value), 2 * lanes_);
    };
    for (int first = begin; first < end; first += length) {
      const Vectors streak = variables([&](int) { return halves(0); });
      for (int step = first; step < first + length; ++step) add_step(streak, run, step, digit);
      for_each([&](int, int, size_t i) {
        const loop::Value sum = b_.get(products_[i]);
        b_.set(products_[i], b_.dot(sum, b_.get(streak[i]), halves(1 << digit.shift)));
      });
    }
  }

  loop::Value bytes(const Dim& run, int step, int vector, Digit digit) const {
    loop::Value x = weights_.codes(place(vector), run, step);
    if (!centres_.empty()) x = b_.apply(Op::Add, {x, centres_[vector]});
    if (owner_.flips_sign_) x = b_.apply(Op::Xor, {x, word(in_each_byte(128))});
    if (digit.greatest < owner_.greatest_) {
      x = b_.apply(Op::ShiftRight, {x, word(digit.shift)});
      x = b_.apply(Op::And, {x, word(in_each_byte(digit.greatest))});
    }
    return b_.bitcast(x, owner_.shape.type.a == DType::I8 ? DType::I8 : DType::U8);
  }

  void add_step(const Vectors& sums, const Dim& run, int step, Digit digit) const {
    if (digit.shift == 0) prefetch(step);
    Vectors columns;
    for (int v = 0; v < vectors_; ++v) columns.push_back(bytes(run, step, v, digit));
    Vectors added;
    loop::Value x;
    for_each([&](int r, int v, size_t i) {
      if (v == 0) x = a_.codes(rows_[r], group_start_ + run + step * BlockLayout::step);
      b_.set(sums[i], added.emplace_back(b_.dot(b_.get(sums[i]), columns[v], x)));
    });
    // Left to itself, LLVM loads the next steps' operands early, and spills to make room for them.
    b_.settle(std::move(added));
  }

  /// They are spread over a run's steps, since a burst of them costs a sixth of the bandwidth.
  void prefetch(int step) const {
    const BlockLayout& layout = weights_.layout;
    const int64_t passes = layout.group / BlockLayout::run * owner_.shape.vectors / vectors_;
    const int64_t lines = ceil_div(layout.group_bytes, passes * cache_line);
    const auto before = [&](int n) { return ceil_div(lines * n, int64_t{BlockLayout::steps}); };
    for (int64_t line = before(step); line < before(step + 1); ++line)
      b_.stream(b_.offset(b_.get(ahead_), line * cache_line));
  }

  void scale_products(const Dim& k) const {
    Vectors scales;
    for (int v = 0; v < vectors_; ++v) scales.push_back(weights_.scales(place(v), k));
    add_to_sums(
        [&](int v, size_t i) {
          return b_.apply(Op::Mul, {b_.convert(b_.get(products_[i]), DType::F32), scales[v]});
        },
        [&](int r) { return a_.scale(rows_[r], group_start_ + k); });
    if (!weights_.layout.minima) return;
    Vectors minima;
    for (int v = 0; v < vectors_; ++v) minima.push_back(weights_.minima(place(v), k));
    add_to_sums([&](int v, size_t) { return minima[v]; },
                [&](int r) { return a_.sum(rows_[r], group_start_ + k); });
  }

  /// Adds a `term` for each vector and pair, times a `factor` for each row.
  void add_to_sums(const std::function<loop::Value(int, size_t)>& term,
                   const std::function<loop::Value(int)>& factor) const {
    loop::Value x;
    for_each([&](int r, int v, size_t i) {
      if (v == 0) x = factor(r);
      const loop::Value next = b_.mul_add(term(v, i), x, sum(i));
      set_sum(i, next);
      if (v + 1 == vectors_) b_.settle({next});
    });
  }

  KernelBuilder& b_;
  const BlockMicrokernel& owner_;
  const BlockReader& weights_;
  const RoundedRows& a_;
  const Vectors& rows_;
  loop::Value memory_;  ///< Of the sums.
  int lanes_;
  Dim column_;
  int vectors_;
  loop::Value ahead_;  ///< A variable.
  Dim pace_;
  Vectors sums_;  ///< Variables, if the registers have room for them.

  // The work at hand.
  loop::Value group_;
  Dim group_start_;
  Vectors products_;  ///< Of the span.
  Vectors centres_;   ///< What gives each column of the span the microkernel's `zero`.
};

BlockMicrokernel::BlockMicrokernel(KernelBuilder& b, const Cpu& target, const BlockReader& weights)
    : shape(target, integer_microkernel_for(target, true), BlockLayout::width / target.lanes()),
      zero(weights.layout.zeros ? weights.greatest : weights.zero),
      b_(b),
      weights_(weights),
      registers_(target.vectors.registers),
      accumulators_(registers_ == 32 ? 12 : 8),
      has_dots_(shape.type.kr == BlockLayout::step && !shape.type.has_streaks),
      greatest_(weights.greatest * (weights.layout.zeros ? 2 : 1)),
      flips_sign_(shape.type.a == DType::I8 && greatest_ > INT8_MAX) {
  shape.mr = accumulators_ / 2;
  if (flips_sign_) zero -= 128;
}

void BlockMicrokernel::multiply(const RoundedRows& rows, const Tile& tile) const {
  const auto fitting = static_cast<unsigned>(accumulators_ / std::ssize(tile.rows));
  const int vectors = std::min<int>(std::bit_floor(fitting), shape.vectors);
  const int strips = shape.vectors / vectors;
  const BlockLayout& layout = weights_.layout;
  const int64_t runs = weights_.panel_bytes / layout.group_bytes * layout.group / BlockLayout::run;
  const Dim pace = b_.let(ceil_div(tile.share, runs * strips), layout.group_bytes + 1);
  const loop::Value ahead = b_.variable(tile.ahead);
  b_.loop(strips, [&](const Dim& number) {
    Strip(*this, rows, tile, number * vectors * shape.lanes, vectors)
        .multiply(tile.panel, ahead, pace);
  });
}

}  // namespace trivet::cpu
