// The operands of attention in shared memory: a block's queries, and two tiles each of keys and of
// values, so that one can arrive while the other is multiplied.
#pragma once

#include "backend/cuda/gemm/accumulators.h"
#include "backend/seen_keys.h"

namespace trivet::cuda {

/// Attention as two matmuls. Their rows are the queries of all the heads that share one head of
/// keys, and the heads of one query are neighbours, so that the rows of a block see like keys.
struct Heads {
  Heads(const KernelBuilder& b, const Gpu& gpu);

  Dim rows() const { return second.m[0]; }
  /// The anchor's index but for its last axis.
  Dims position(const Dims& item, const Dim& row) const;

  GpuGemm second;
  std::optional<GpuGemm> first;  ///< There is none if the scores are stored.
  Dim run;                       ///< How many heads share their keys.
  DType query_type = DType::F32;
  DType weight_type = DType::F32;
  bool scores_on_tensor_cores = false;
  bool in_squares = false;  ///< Whether warpgroups multiply by the keys and the values.

  // Of the two matmuls. The first one's columns are the second one's K: a tile of keys.
  Tiling scores;
  Tiling mixed;
};

/// A tile of keys.
struct KeyTile {
  Dim first_key;
  Dim first_slot;  ///< Where that lies among the scores and the values.
  Dim stage;
};

class HeadTiles {
 public:
  /// `head` numbers those of the keys, in all sequences.
  HeadTiles(KernelBuilder& b, const Heads& heads, const Dim& head, Dim first_row, Dim first_column,
            Interval seen);

  int64_t bytes() const;
  void place(const loop::Value& memory) { memory_ = memory; }

  /// These start the copies that `multiply` and `mix` need done.
  void start_queries();
  void start(const KeyTile& tile);

  /// Adds the queries times the keys to `scores`, in the warps for which `busy` holds.
  void multiply(const KeyTile& tile, Accumulators& scores, const Dim& busy);
  /// Adds the `weights` times the values to `mixed`.
  void mix(const KeyTile& tile, const Fragments& weights, Accumulators& mixed);

 private:
  OperandTile queries(const Dims& item) const;
  OperandTile values(const Dim& shift) const;
  /// Whether the queries stay, and the keys are copied ahead.
  bool is_one_step() const;
  int64_t stage_bytes() const { return values_.bytes() + (keys_ ? keys_->bytes() : 0); }
  loop::Value values_at(const Dim& stage) const;
  loop::Value keys_at(const Dim& stage) const;
  loop::Value queries_at() const;
  loop::Value weights_at() const;

  KernelBuilder& b_;
  const Heads& heads_;
  Dims item_;
  Dim first_row_;
  Dim first_column_;
  Interval seen_;  ///< Other values may be NaNs, which no weight of 0 would hide.
  OperandTile values_;
  std::optional<OperandTile> queries_;
  std::optional<OperandTile> keys_;
  std::optional<OperandTile> weights_;  ///< Only tensor cores take them from registers.
  loop::Value memory_;
};

}  // namespace trivet::cuda
