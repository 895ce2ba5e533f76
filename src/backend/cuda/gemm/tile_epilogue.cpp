#include "backend/cuda/gemm/tile_epilogue.h"

#include <algorithm>
#include <set>

#include "ir/expr/shape.h"
#include "support/memory.h"

namespace trivet::cuda {
namespace {

/// A load cannot pass the store before it, so this many vectors are loaded before any is stored.
/// With a bias and a residual, each takes 8 registers, and more if its splits are to be joined.
int64_t vectors_per_batch(const Tiling& tiling) {
  if (tiling.has_all_registers()) return 16;
  return tiling.resident_blocks > 1 && tiling.splits > 1 ? 2 : 6;
}

/// More vectors than these, held beside the sums, make a thread spill.
int64_t most_preloaded(const Tiling& tiling) {
  if (tiling.has_all_registers()) return 0;
  return tiling.resident_blocks > 1 ? 4 : 18;
}

}  // namespace

Values side_operands(const Graph& body, Value anchor) {
  std::set<size_t> reached{anchor->id};
  const auto is_reached = [&](Value x) { return reached.contains(x->id); };
  Values found;
  for (const Node& node : body.nodes()) {
    if (std::ranges::none_of(node.operands, is_reached)) continue;
    if (node.role != Role::Elementwise) break;  // Beyond a view, the index is another.
    reached.insert(node.id);
    std::ranges::remove_copy_if(node.operands, std::back_inserter(found), is_reached);
  }
  return found;
}

int lanes_dividing(const Dim& length) {
  int lanes = widest_access / sizeof(float);
  while (length % lanes != 0) lanes /= 2;
  return lanes;
}

Dim clamp_index(loop::Builder& b, const Dim& index, const Dim& extent) {
  return proves_le(index, extent - 1) ? index : b.let(min(index, extent - 1), extent);
}

ResultMatrix result_of(const GpuGemm& gemm, const Dims& item) {
  return {product(gemm.m), gemm.n, gemm.anchor, std::bind_front(&Gemm::point, &gemm, item)};
}

TileEpilogue::TileEpilogue(KernelBuilder& b, ResultMatrix result, const Tiling& tiling,
                           Corner corner)
    : b_(b),
      result_(std::move(result)),
      tiling_(tiling),
      corner_(std::move(corner)),
      lanes_(lanes_dividing(result_.columns)),
      rounds_(ceil_div(tiling.rows * tiling.columns / lanes_, tiling.threads())),
      batches_(ceil_div(rounds_, vectors_per_batch(tiling))) {}

/// Which of the tile's vectors the thread takes in a round.
Dim TileEpilogue::position(const Dim& round) const {
  return round * tiling_.threads() + b_.thread(tiling_.threads());
}

void TileEpilogue::for_vectors(const std::function<void(const Dim&, const Dim&)>& body) {
  const int per_row = tiling_.columns / lanes_;
  b_.loop(rounds_, [&](const Dim& round) {
    const Dim row = position(round) / per_row;
    b_.when_holds(min(tiling_.rows, result_.rows - corner_.row) - 1 - row,
                  [&] { body(row, position(round) % per_row * lanes_); });
  });
}

std::vector<TileEpilogue::Vector> TileEpilogue::load_batch(const Dim& batch) {
  const int per_row = tiling_.columns / lanes_;
  const Dim& rows = result_.rows;
  const Dim row_vectors = result_.columns / lanes_;
  const int64_t count = ceil_div(rounds_, batches_);
  std::vector<Vector> vectors;
  for (int64_t i = 0; i < count; ++i) {
    const Dim number = position(batch * count + i);
    const Dim row = corner_.row + number / per_row;
    const Dim vector = corner_.column / lanes_ + number % per_row;
    const Dim column = clamp_index(b_, vector, row_vectors) * lanes_ + b_.lane(lanes_);
    Dim margin = 0;
    for (const Dim& d :
         {tiling_.rows - 1 - number / per_row, rows - 1 - row, row_vectors - 1 - vector}) {
      if (!proves_le(0, d)) margin = margin == 0 ? d : min(margin, d);
    }
    const Dim within = clamp_index(b_, number / per_row, tiling_.rows);
    const Dim nearest = proves_le(row, rows - 1)
                            ? within
                            : b_.let(min(within, rows - 1 - corner_.row), tiling_.rows);
    Vector made{nearest, number % per_row * lanes_,
                result_.point(clamp_index(b_, row, rows), column), margin, Evaluator(b_, {lanes_})};
    for (const Value x : side_operands(b_.group().body, result_.anchor))
      made.evaluator.value(x, made.index);
    vectors.push_back(std::move(made));
  }
  return vectors;
}

void TileEpilogue::finish_batch(std::vector<Vector> vectors, const Sums& sums) {
  for (Vector& vector : vectors)
    vector.evaluator.provide(result_.anchor, sums(vector.row, vector.column, lanes_));
  for (Vector& vector : vectors)
    b_.when_holds(vector.margin, [&] { vector.evaluator.store_result(vector.index); });
}

void TileEpilogue::preload() {
  const Graph& body = b_.group().body;
  const int64_t loads = rounds_ * (std::ssize(body.inputs()) - 2);  // Two are multiplied.
  if (batches_ == 1 && loads <= most_preloaded(tiling_) && !may_fail(body))
    preloaded_ = load_batch(0);
}

void TileEpilogue::finish(const Sums& sums) {
  b_.comment("The epilogue.");
  if (!preloaded_.empty()) return finish_batch(std::move(preloaded_), sums);
  b_.loop(batches_, [&](const Dim& batch) { finish_batch(load_batch(batch), sums); });
}

}  // namespace trivet::cuda
