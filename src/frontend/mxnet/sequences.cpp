// Batches of sequences that differ in length. Time and the batch are the first two axes.
#include "frontend/mxnet/axes.h"
#include "frontend/mxnet/operators.h"
#include "frontend/refuse_where.h"
#include "ops/math/math.h"
#include "ops/tensor/patterns.h"
#include "ops/tensor/shaping.h"

namespace trivet::mxnet {
namespace {

struct Sequences {
  Value x;
  int64_t time;
  Value lengths;  ///< Null if all are full.

  explicit Sequences(NodeReader& node) : x(node.stored(0)), time(node.integer("axis", 0)) {
    require(x.rank() >= 2 && (time == 0 || time == 1),
            "time must be axis 0 or 1 of two or more, not axis {} of {}", time, x.type());
    if (!node.flag("use_sequence_length")) return;
    lengths = ops::cast(ops::conform(node.stored(1), {x.dim(batch())}, "the lengths"), DType::I64);
  }

  int64_t batch() const { return 1 - time; }
};

Values mask(NodeReader& node) {
  const Sequences in(node);
  const double fill = node.real("value", 0);
  if (!in.lengths) return {in.x};
  const Value steps = ops::coordinate(in.x, in.time);
  const Value kept = ops::less(steps, along(in.lengths, in.x, in.batch()));
  return {ops::select(kept, in.x, ops::scalar_like(in.x, fill))};
}

Values last(NodeReader& node) {
  const Sequences in(node);
  if (!in.lengths)
    return {ops::squeeze(ops::narrow(in.x, in.time, in.x.dim(in.time) - 1, 1), {in.time})};
  Dims step = in.x.shape();
  step[in.time] = 1;
  const Value is_empty = ops::less(in.lengths, ops::scalar_like(in.lengths, 1));
  const Value ends = refuse_where(is_empty, "a length is under 1", in.lengths - 1);
  const Value indices = ops::broadcast_to(along(ends, in.x, in.batch()), step);
  return {ops::squeeze(ops::gather_elements(in.x, indices, in.time), {in.time})};
}

Values reverse(NodeReader& node) {
  const Sequences in(node);
  if (!in.lengths) return {ops::reverse(in.x, in.time)};
  return {ops::reverse_sequences(in.x, in.lengths, in.batch(), in.time)};
}

}  // namespace

const OperatorTable sequence_operators{
    {"SequenceLast", last},
    {"SequenceMask", mask},
    {"SequenceReverse", reverse},
};

}  // namespace trivet::mxnet
