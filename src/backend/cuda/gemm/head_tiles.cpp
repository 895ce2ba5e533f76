#include "backend/cuda/gemm/head_tiles.h"

#include "ir/expr/shape.h"
#include "passes/analysis/estimates.h"
#include "support/memory.h"

namespace trivet::cuda {
namespace {

constexpr int warps = 4;
constexpr int most_keys = 64;
constexpr int most_depth = 256;
constexpr int most_columns = 128;
static_assert(keys_per_page % most_keys == 0);

/// At least what `HeadTiles` and the results take.
int64_t shared_bytes(const Heads& heads) {
  const auto tile = [](int lines, int depth, DType type) {
    return OperandTile::most_bytes(lines, depth, static_cast<int>(size_of(type)));
  };
  const Tiling& scores = heads.scores;
  const Tiling& mixed = heads.mixed;
  int64_t bytes = 2 * tile(mixed.columns, mixed.depth, heads.second.weights().dtype());
  if (heads.weight_type == DType::F32) bytes += tile(mixed.rows, mixed.depth, DType::F32);
  if (heads.first) {
    bytes += tile(scores.rows, scores.depth, heads.query_type) +
             2 * tile(scores.columns, scores.depth, heads.first->weights().dtype());
  }
  const bool is_ragged = heads.second.anchor->as<attr::Attention>().ragged;
  return (is_ragged ? bytes + mixed.sums_bytes() : std::max(bytes, mixed.sums_bytes())) +
         2 * loop::shared_alignment;
}

/// A warpgroup's warps cannot skip rows, of which a batch of sequences may have few.
bool suits_squares(const Heads& heads, const Gpu& gpu) {
  const auto is_whole = [](const Dim& width) {
    return width == square_side || width == 2 * square_side;
  };
  return has_warpgroups(gpu) && heads.scores_on_tensor_cores && heads.weight_type != DType::F32 &&
         is_whole(heads.first->k) && is_whole(heads.second.n) &&
         !heads.second.anchor->as<attr::Attention>().ragged && likely(heads.rows()) >= square_side;
}

void choose_tilings(Heads& heads, const Gpu& gpu) {
  const auto cover = [](const Dim& width, int most) {
    return static_cast<int>(std::min<int64_t>(round_up(likely(width), fragment_depth), most));
  };
  // Two fragments of rows share each fragment of keys, if there are the registers and the blocks.
  // Warpgroups load no such fragments, and gain more from four blocks on a multiprocessor.
  const int64_t tall = 2 * warps * fragment_rows;
  const bool is_tall =
      !heads.in_squares && heads.weight_type != DType::F32 &&
      proves_le(heads.second.n, most_columns / 2) &&
      estimate(product(heads.second.batch), 1) * (estimate(heads.rows(), 1) / tall) >=
          2 * int64_t{gpu.multiprocessors};
  const auto rows = static_cast<int>(is_tall ? tall : tall / 2);
  for (int shrink = 1;; shrink *= 2) {
    for (const int keys : {most_keys, most_keys / 2}) {
      const int depth = cover(heads.first ? heads.first->k : 1, most_depth / shrink);
      heads.scores = {rows, keys, depth, warps, 1, 1, 2};
      heads.mixed = {rows, cover(heads.second.n, most_columns / shrink), keys, warps, 1, 1, 2};
      if (shared_bytes(heads) <= gpu.shared_bytes) return;
    }
  }
}

}  // namespace

Heads::Heads(const KernelBuilder& b, const Gpu& gpu)
    : second(b.group().nodes_of(Role::Anchor).back()),
      run(heads_per_group(second.anchor.dim(-3), second.batch.back())) {
  // A cache may be of the other 16-bit type than the one that `precision` rounds to.
  const auto rounded_for = [&](Value x, DType own) {
    return b.numerics().half && has_tensor_cores(gpu, x.dtype()) ? x.dtype() : own;
  };
  weight_type = rounded_for(second.weights(), DType::F32);
  if (const Value anchor = b.group().nodes_of(Role::Anchor)[0]; anchor != second.anchor) {
    first.emplace(anchor);
    query_type = rounded_for(first->weights(), first->input().dtype());
    scores_on_tensor_cores =
        query_type == first->weights().dtype() && has_tensor_cores(gpu, query_type);
  }
  in_squares = suits_squares(*this, gpu) && !may_fail(b.group().body);
  choose_tilings(*this, gpu);
}

Dims Heads::position(const Dims& item, const Dim& row) const {
  return join(part(item, 0, -1), {item.back() * run + row % run, row / run});
}

HeadTiles::HeadTiles(KernelBuilder& b, const Heads& heads, const Dim& head, Dim first_row,
                     Dim first_column, Interval seen)
    : b_(b),
      heads_(heads),
      item_(heads.second.item(b, head)),
      first_row_(std::move(first_row)),
      first_column_(std::move(first_column)),
      seen_(std::move(seen)),
      values_(values(0)) {
  const Tiling& scores = heads.scores;
  if (heads.first) {
    const Dims item = heads.first->item(b, head);
    queries_.emplace(queries(item));
    keys_.emplace(b, heads.first->right(item), OperandTile::Side::Right, scores.columns,
                  scores.depth, scores.threads(), heads.in_squares);
  }
  if (heads.weight_type != DType::F32) return;
  const auto element = [this](const Dim& row, const Dim& slot) {
    return Element{join(heads_.position(item_, row), {slot})};
  };
  weights_.emplace(b, Operand{heads.second.input(), heads.rows(), heads.second.k, 0, element},
                   OperandTile::Side::Left, scores.rows, scores.columns, scores.threads());
}

OperandTile HeadTiles::queries(const Dims& item) const {
  Operand operand = heads_.first->left(item);
  operand.rounded_to = heads_.query_type;
  // The first matmul has the heads outermost.
  operand.element = [own = operand.element, run = heads_.run, count = heads_.second.anchor.dim(-2)](
                        const Dim& row, const Dim& k) {
    return own(row % run * count + row / run, k);
  };
  const Tiling& t = heads_.scores;
  return {b_, operand, OperandTile::Side::Left, t.rows, t.depth, t.threads()};
}

/// A key's number is its slot plus `shift`.
OperandTile HeadTiles::values(const Dim& shift) const {
  Operand operand = heads_.second.right(item_);
  if (SeenKeys::has_limits(heads_.second.anchor)) {
    operand.element = [own = operand.element, seen = seen_, shift](const Dim& column,
                                                                   const Dim& slot) {
      return Element{own(column, slot).index,
                     {slot + shift - seen.begin, seen.end - 1 - slot - shift}};
    };
  }
  const Tiling& t = heads_.mixed;
  return {b_,      operand,     OperandTile::Side::Right, t.columns,
          t.depth, t.threads(), heads_.in_squares};
}

bool HeadTiles::is_one_step() const {
  return heads_.first && proves_le(heads_.first->k, heads_.scores.depth);
}

int64_t HeadTiles::bytes() const {
  return 2 * stage_bytes() + (queries_ ? queries_->bytes() : 0) +
         (weights_ ? weights_->bytes() : 0);
}

loop::Value HeadTiles::values_at(const Dim& stage) const {
  return b_.offset(memory_, stage * stage_bytes());
}
loop::Value HeadTiles::keys_at(const Dim& stage) const {
  return b_.offset(values_at(stage), values_.bytes());
}
loop::Value HeadTiles::queries_at() const { return values_at(2); }
loop::Value HeadTiles::weights_at() const {
  return b_.offset(memory_, bytes() - weights_->bytes());
}

void HeadTiles::start_queries() {
  if (is_one_step()) queries_->stage(queries_at(), first_row_, 0);
}

void HeadTiles::start(const KeyTile& tile) {
  if (is_one_step()) keys_->stage(keys_at(tile.stage), tile.first_slot, 0);
  values(tile.first_key - tile.first_slot)
      .stage(values_at(tile.stage), first_column_, tile.first_slot);
}

void HeadTiles::multiply(const KeyTile& tile, Accumulators& scores, const Dim& busy) {
  if (!heads_.first) return;
  const loop::Value keys = keys_at(tile.stage);
  const auto step = [&] {
    b_.when_holds(busy, [&] { scores.multiply({*queries_, queries_at()}, {*keys_, keys}); });
  };
  if (is_one_step()) return step();
  const int depth = heads_.scores.depth;
  b_.loop(ceil_div(heads_.first->k, depth), [&](const Dim& i) {
    queries_->stage(queries_at(), first_row_, i * depth);
    keys_->stage(keys, tile.first_slot, i * depth);
    commit_copies(b_);
    await_copies(b_, 0);
    barrier(b_);
    step();
    barrier(b_);
  });
}

void HeadTiles::mix(const KeyTile& tile, const Fragments& weights, Accumulators& mixed) {
  const Staged values{values_, values_at(tile.stage)};
  if (!weights_) return mixed.multiply(weights, values);
  const Staged staged{*weights_, weights_at()};
  for (size_t r = 0; r < weights.size(); ++r) {
    for (size_t c = 0; c < weights[r].size(); ++c) {
      for (int half = 0; half < 2; ++half) {
        b_.store(staged.at(mixed.row(r, half), mixed.column(0) + fragment_columns * c),
                 b_.extract(weights[r][c], 2 * half, 2));
      }
    }
  }
  warp_barrier(b_);
  mixed.multiply(staged, values);
}

}  // namespace trivet::cuda
