#include "backend/cuda/gemm/accumulators.h"

#include "ir/expr/shape.h"

namespace trivet::cuda {
namespace {

/// Without tensor cores, a thread takes this much of K at once: one load for each row.
constexpr int float_depth = 4;

/// Where the fragments of one of `warps` begin, along an axis of the tile.
Dims fragment_starts(const Dim& warp, int warps, int length, int fragment) {
  Dims starts;
  for (int i = 0; i < length / warps; i += fragment) starts.push_back(warp * (length / warps) + i);
  return starts;
}

/// The lanes of `count` vectors, which is a power of two.
loop::Value joined(KernelBuilder& b, int first, int count,
                   const std::function<loop::Value(int)>& vector) {
  if (count == 1) return vector(first);
  const loop::Value low = joined(b, first, count / 2, vector);
  return b.join_lanes(low, joined(b, first + count / 2, count / 2, vector));
}

loop::Value sum_address(KernelBuilder& b, const Tiling& tiling, const loop::Value& memory,
                        const Dim& depth_warp, const Dim& row, const Dim& column) {
  return b.offset(b.bitcast(memory, DType::F32),
                  (depth_warp * tiling.rows + row) * tiling.sums_stride() + column);
}

}  // namespace

Accumulators::Accumulators(KernelBuilder& b, const Tiling& tiling, bool on_tensor_cores,
                           const Dim& steps)
    : b_(b), tiling_(tiling), on_tensor_cores_(on_tensor_cores) {
  const Dims shape{tiling.depth_warps, tiling.column_warps, tiling.row_warps, warp_size};
  Dims place;
  for (const Dim& i : unflatten(b.thread(tiling.threads()), shape))
    place.push_back(b.let(i, shape[place.size()]));
  depth_warp_ = place[0];
  rows_ = fragment_starts(place[2], tiling.row_warps, tiling.rows, fragment_rows);
  columns_ = fragment_starts(place[1], tiling.column_warps, tiling.columns, fragment_columns);
  lane_ = place[3];
  if (tiling.by_warpgroups) {
    const loop::Value zeros =
        b.constant(make_scalar(DType::F32, 0), 4 * static_cast<int>(columns_.size()));
    warpgroup_sums_ = b.variable(pin(b, zeros));
    return;
  }
  sums_ = new_sums();
  const int64_t steps_per_block = block_depth * tiling.depth_warps / tiling.depth;
  if (proves_le(steps, steps_per_block)) return;
  earlier_blocks_ = new_sums();
  countdown_.emplace(b, steps_per_block);
}

Fragments Accumulators::new_sums() {
  Fragments sums(rows_.size(), std::vector<loop::Value>(columns_.size()));
  for (std::vector<loop::Value>& row : sums) {
    for (loop::Value& sum : row) sum = b_.variable(b_.constant(make_scalar(DType::F32, 0), 4));
  }
  return sums;
}

loop::Value Accumulators::total(size_t row, size_t column) {
  if (warpgroup_sums_) return b_.extract(b_.get(warpgroup_sums_), 4 * static_cast<int>(column), 4);
  const loop::Value last = b_.get(sums_[row][column]);
  return countdown_ ? b_.apply(Op::Add, {b_.get(earlier_blocks_[row][column]), last}) : last;
}

void Accumulators::end_block() {
  for (size_t r = 0; r < rows_.size(); ++r) {
    for (size_t c = 0; c < columns_.size(); ++c) {
      b_.set(earlier_blocks_[r][c], total(r, c));
      b_.set(sums_[r][c], b_.constant_like(sums_[r][c], 0));
    }
  }
}

void Accumulators::multiply(const Staged& left, const Staged& right) {
  if (warpgroup_sums_) {
    const loop::Value rows = left.at(rows_[0] / square_side * square_side, 0);
    return b_.set(warpgroup_sums_,
                  start_product(b_, rows, right.at(columns_[0], 0), b_.get(warpgroup_sums_)));
  }
  const int share = tiling_.depth / tiling_.depth_warps;
  const Dim first = depth_warp_ * share;
  if (on_tensor_cores_) {
    multiply_fragments(right, first, share, [&](size_t r, int k) {
      return load_matrices(b_, left.at(rows_[r] + lane_ % 16, first + k + lane_ / 16 * 8), 4,
                           false);
    });
  } else {
    b_.loop(share / float_depth,
            [&](const Dim& i) { multiply_floats(left, right, first + i * float_depth); });
  }
  if (countdown_) countdown_->tick([&] { end_block(); });
}

/// Two fragments of sums lie in the threads as one fragment of a left operand does.
void Accumulators::multiply(const Fragments& left, const Staged& right) {
  multiply_fragments(right, 0, tiling_.depth, [&](size_t r, int k) {
    const size_t c = k / fragment_columns;
    return b_.bitcast(b_.convert(b_.join_lanes(left[r][c], left[r][c + 1]), right.tile.type()),
                      DType::U32);
  });
}

void Accumulators::scale(size_t row, const loop::Value& factors) {
  for (const Fragments* each : {&sums_, &earlier_blocks_}) {
    if (each->empty()) continue;
    for (const loop::Value& x : (*each)[row]) b_.set(x, b_.apply(Op::Mul, {b_.get(x), factors}));
  }
}

Fragments Accumulators::totals() {
  Fragments all(rows_.size());
  for (size_t r = 0; r < rows_.size(); ++r) {
    for (size_t c = 0; c < columns_.size(); ++c) all[r].push_back(total(r, c));
  }
  return all;
}

void Accumulators::multiply_fragments(const Staged& right, const Dim& first, int depth,
                                      const LeftFragment& left) {
  if (right.tile.is_swizzled()) return multiply_squares(right, left);
  for (int k = 0; k < depth; k += fragment_depth) {
    const std::vector<loop::Value> columns = column_fragments(right, first + k);
    for (size_t r = 0; r < rows_.size(); ++r) {
      const loop::Value rows = left(r, k);
      for (size_t c = 0; c < columns.size(); ++c) {
        b_.set(sums_[r][c],
               multiply_matrices(b_, right.tile.type(), rows, columns[c], b_.get(sums_[r][c])));
      }
    }
  }
}

void Accumulators::multiply_squares(const Staged& right, const LeftFragment& left) {
  constexpr int across = square_side / fragment_columns;
  for (size_t r = 0; r < rows_.size(); ++r) {
    for (int k = 0; k < tiling_.depth; k += square_side) {
      const loop::Value rows = joined(b_, 0, square_side / fragment_depth,
                                      [&](int i) { return left(r, k + i * fragment_depth); });
      for (int c = 0; c < std::ssize(columns_); c += across) {
        const loop::Value sums =
            multiply_square(b_, rows, right.at(columns_[c], k), !right.tile.runs_along_depth(),
                            joined(b_, c, across, [&](int i) { return b_.get(sums_[r][i]); }));
        for (int i = 0; i < across; ++i) b_.set(sums_[r][c + i], b_.extract(sums, 4 * i, 4));
      }
    }
  }
}

/// A fragment is two matrices, one for each half of its K, and one load takes two fragments.
std::vector<loop::Value> Accumulators::column_fragments(const Staged& right, const Dim& k) {
  const bool along_depth = right.tile.runs_along_depth();
  std::vector<loop::Value> fragments;
  for (size_t c = 0; c < columns_.size(); c += 2) {
    const int count = c + 1 < columns_.size() ? 2 : 1;
    const Dim column = columns_[c] + lane_ / 16 % count * fragment_columns;
    const loop::Value start = along_depth ? right.at(column + lane_ % 8, k + lane_ / 8 % 2 * 8)
                                          : right.at(column, k + lane_ % 16);
    const loop::Value loaded = load_matrices(b_, start, 2 * count, !along_depth);
    for (int i = 0; i < count; ++i) fragments.push_back(b_.extract(loaded, 2 * i, 2));
  }
  return fragments;
}

void Accumulators::multiply_floats(const Staged& left, const Staged& right, const Dim& k) {
  std::vector<std::vector<loop::Value>> columns;
  for (const Dim& column : columns_)
    columns.push_back(column_pairs(right, column + lane_ % 4 * 2, k));
  for (size_t r = 0; r < rows_.size(); ++r) {
    const loop::Value upper = load_floats(left.at(rows_[r] + lane_ / 4, k), float_depth);
    const loop::Value lower = load_floats(left.at(rows_[r] + lane_ / 4 + 8, k), float_depth);
    for (int i = 0; i < float_depth; ++i) {
      const loop::Value rows = b_.join_lanes(b_.broadcast(b_.extract(upper, i), 2),
                                             b_.broadcast(b_.extract(lower, i), 2));
      for (size_t c = 0; c < columns.size(); ++c)
        b_.set(sums_[r][c], b_.mul_add(rows, columns[c][i], b_.get(sums_[r][c])));
    }
  }
}

/// For each of `float_depth` from `k` on, the elements of `column` and the next, twice over.
std::vector<loop::Value> Accumulators::column_pairs(const Staged& right, const Dim& column,
                                                    const Dim& k) {
  std::vector<loop::Value> pairs(float_depth);
  if (right.tile.runs_along_depth()) {
    const loop::Value first = load_floats(right.at(column, k), float_depth);
    const loop::Value second = load_floats(right.at(column + 1, k), float_depth);
    for (int i = 0; i < float_depth; ++i)
      pairs[i] = b_.insert(b_.broadcast(b_.extract(first, i), 2), 1, b_.extract(second, i));
  } else {
    for (int i = 0; i < float_depth; ++i) pairs[i] = load_floats(right.at(column, k + i), 2);
  }
  for (loop::Value& pair : pairs) pair = b_.join_lanes(pair, pair);
  return pairs;
}

loop::Value Accumulators::load_floats(const loop::Value& from, int count) {
  return b_.convert(b_.load(from, count), DType::F32);
}

void Accumulators::finish() {
  if (!warpgroup_sums_) return;
  await_products(b_, 0);
  b_.set(warpgroup_sums_, pin(b_, b_.get(warpgroup_sums_)));
}

void Accumulators::store(const loop::Value& memory) {
  b_.comment("Pass the sums through shared memory, to read them back in rows.");
  for (size_t r = 0; r < rows_.size(); ++r) {
    for (size_t c = 0; c < columns_.size(); ++c) {
      const loop::Value sums = total(r, c);
      for (int half = 0; half < 2; ++half) {
        b_.store(sum_address(b_, tiling_, memory, depth_warp_, row(r, half), column(c)),
                 b_.extract(sums, 2 * half, 2));
      }
    }
  }
}

loop::Value read_sums(KernelBuilder& b, const Tiling& tiling, const loop::Value& memory,
                      const Dim& row, const Dim& column, int lanes) {
  const auto share = [&](int depth_warp) {
    return b.load(sum_address(b, tiling, memory, depth_warp, row, column), lanes);
  };
  loop::Value total = share(0);
  for (int i = 1; i < tiling.depth_warps; ++i) total = b.apply(Op::Add, {total, share(i)});
  return total;
}

}  // namespace trivet::cuda
