// The rows are sorted into blocks of one height, each for a single group, and a loop multiplies
// each block by its group's weights. So weights that no row picks are never read.
#include "ops/nn/grouped_matmul.h"

#include "ir/primitives/ordering.h"
#include "ops/control/control.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// A block lays its weights out for the microkernel, which this many rows pay for.
constexpr int64_t tallest_block = 128;

struct Seating {
  Value slots;
  Dim blocks;
};

/// Where each of `picks` goes, if each of `groups` starts a new block of `height` slots.
Seating seat(Value picks, const Dim& groups, const Dim& height) {
  const Value chosen = cast(equal(unsqueeze(iota(picks.graph(), groups), {1}), picks), DType::I64);
  const Value step = dim_like(picks, height);
  const Value blocks = (sum(chosen, {1}) + step - 1) / step;
  const Value starts = (scan(Op::Add, blocks, 0) - blocks) * step;
  const Value slots = sum((scan(Op::Add, chosen, 1) - 1 + starts) * chosen, {0});
  return {squeeze(slots, {0}), read_size(sum(blocks, {0}))};
}

/// A vector of `length`, with `values` at `places` and zeros elsewhere.
Value spread(Value values, Value places, const Dim& length) {
  return scatter(broadcast_to(scalar_like(values, 0), {length}), places, values, 0);
}

}  // namespace

Value grouped_matmul(Value x, Value weights, Value groups) {
  require(x.rank() == 2 && weights.rank() == 3 && groups.rank() == 2,
          "it takes a matrix, a stack of matrices and a matrix of indices, not {}, {} and {}",
          x.type(), weights.type(), groups.type());
  Graph& graph = x.graph();
  x = conform(x, {x.dim(0), weights.dim(1)}, "the input");
  groups = conform(groups, {x.dim(0), groups.dim(1)}, "the matrix of indices");
  const Dim count = product(groups.shape());
  const Value picks = take(iota(graph, weights.dim(0)), reshape(groups, {count}), 0);  // Checked.

  // Blocks no taller than the average group at most double the rows.
  const Dim height = max(min(count / max(weights.dim(0), 1), tallest_block), 1);
  const Seating seating = seat(picks, weights.dim(0), height);
  const Dim slots = seating.blocks * height;
  const Value owners = spread(picks, seating.slots / dim_like(picks, height), seating.blocks);
  const Value sources = iota(graph, count) / dim_like(picks, groups.dim(1));
  const Value members = reshape(spread(sources, seating.slots, slots), {seating.blocks, height});
  const Value rows = take(x, members, 0);

  const auto multiply = [&](Region& region, const Dim& block, const Values&) {
    const Dim owner = read_size(row_of(region.capture(owners), 0, block));
    const Value left = row_of(region.capture(rows), 0, block);
    return Iteration{.rows = {matmul(left, row_of(region.capture(weights), 0, owner))}};
  };
  const Value products = loop(graph, seating.blocks, {}, multiply)[0];
  return take(reshape(products, {slots, weights.dim(2)}), reshape(seating.slots, groups.shape()),
              0);
}

}  // namespace trivet::ops
