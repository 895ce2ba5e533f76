#include "backend/accumulator.h"

namespace trivet {

DType total_type(Op op, DType element) {
  return op == Op::Add && is_float(element) ? DType::F64 : element;
}

Countdown::Countdown(loop::Builder& b, int64_t period)
    : b_(b), period_(b.constant(make_integer(DType::I32, period))), left_(b.variable(period_)) {}

void Countdown::tick(const loop::Builder::Body& body) const {
  const loop::Value left = b_.apply(Op::Sub, {b_.get(left_), b_.constant_like(period_, 1)});
  b_.set(left_, left);
  b_.when(b_.apply(Op::Equal, {left, b_.constant_like(left, 0)}), [&] {
    b_.set(left_, period_);
    body();
  });
}

Accumulator::Accumulator(loop::Builder& b, Op op, const loop::Type& type, const Dim& terms,
                         Options options)
    : b_(b),
      op_(op),
      folded_lanes_(options.folded_lanes > 0 ? options.folded_lanes : type.lanes),
      block_(b.variable(b.constant(identity(op, type.element), type.lanes))) {
  const DType wide = total_type(op, type.element);
  if (wide == type.element || proves_le(terms, options.block)) return;
  earlier_blocks_ = b.variable(b.constant(identity(op, wide), folded_lanes_));
  countdown_.emplace(b, options.block);
}

void Accumulator::add(const loop::Value& x) const { advance(b_.apply(op_, {b_.get(block_), x})); }

/// The quarters take turns at the front. Folding them pairs the same ones, wherever they then are.
void Accumulator::add_quarter(const loop::Value& x, bool is_a_term) const {
  const loop::Value all = b_.get(block_);
  const int lanes = all.type.lanes / 4;
  const auto quarter = [&](int i) { return b_.extract(all, i * lanes, lanes); };
  const loop::Value sum = b_.apply(op_, {quarter(0), x});
  const loop::Value front = b_.extract(all, lanes, 2 * lanes);
  const loop::Value turned = b_.join_lanes(front, b_.join_lanes(quarter(3), sum));
  is_a_term ? advance(turned) : b_.set(block_, turned);
}

void Accumulator::add_product(const loop::Value& x, const loop::Value& y) const {
  advance(b_.mul_add(x, y, b_.get(block_)));
}

loop::Value Accumulator::total() const {
  const loop::Value last = folded_block();
  if (!earlier_blocks_) return last;
  // As a full block is added, so that zeros at the end, which may fill this one, change no bit.
  const loop::Value wide = b_.convert(last, earlier_blocks_.type.element);
  return b_.convert(b_.apply(op_, {b_.get(earlier_blocks_), wide}), last.type.element);
}

void Accumulator::advance(const loop::Value& sum) const {
  b_.set(block_, sum);
  if (!countdown_) return;
  countdown_->tick([&] {
    const loop::Value block = b_.convert(folded_block(), earlier_blocks_.type.element);
    b_.set(earlier_blocks_, b_.apply(op_, {b_.get(earlier_blocks_), block}));
    b_.set(block_, b_.constant_like(block_, 0));
  });
}

loop::Value Accumulator::folded_block() const {
  return b_.fold_lanes(op_, b_.get(block_), folded_lanes_);
}

}  // namespace trivet
