// What follows a tile's sums. The block's threads take them in vectors along the rows, whichever
// thread summed them, so that a warp's loads and stores are adjacent.
#pragma once

#include "backend/cuda/gemm/block_gemm.h"
#include "backend/evaluator.h"

namespace trivet::cuda {

/// The values, such as a bias, that elementwise nodes join to the anchor's result.
Values side_operands(const Graph& body, Value anchor);

/// The most lanes, up to four floats, that never straddle the end of a row of this length.
int lanes_dividing(const Dim& length);

/// `index`, or the last one below `extent` if it is beyond that.
Dim clamp_index(loop::Builder& b, const Dim& index, const Dim& extent);

/// An anchor's result, as a matrix.
struct ResultMatrix {
  Dim rows;
  Dim columns;
  Value anchor;
  std::function<Dims(const Dim& row, const Dim& column)> point;
};

ResultMatrix result_of(const GpuGemm& gemm, const Dims& item);

class TileEpilogue {
 public:
  /// Gives the sums for a row and a first column within the tile, in so many lanes.
  using Sums = std::function<loop::Value(const Dim&, const Dim&, int)>;

  TileEpilogue(KernelBuilder& b, ResultMatrix result, const Tiling& tiling, Corner corner);

  int lanes() const { return lanes_; }
  /// Visits this thread's vectors in the rows that the result has, by their row and first column
  /// within the tile.
  void for_vectors(const std::function<void(const Dim&, const Dim&)>& body);

  /// Loads biases and residuals now, if they take few registers, so that `finish` need not wait.
  void preload();
  /// Computes and stores the results.
  void finish(const Sums& sums);

 private:
  /// One of the thread's vectors. Where it lies outside the result, it is computed as the nearest
  /// that does not, and is not stored.
  struct Vector {
    Dim row;
    Dim column;
    Dims index;  ///< The anchor's.
    Dim margin;  ///< Negative if it lies outside.
    Evaluator evaluator;
  };

  Dim position(const Dim& round) const;
  std::vector<Vector> load_batch(const Dim& batch);
  void finish_batch(std::vector<Vector> vectors, const Sums& sums);

  KernelBuilder& b_;
  ResultMatrix result_;
  Tiling tiling_;
  Corner corner_;
  int lanes_;
  int64_t rounds_;  ///< How many vectors a thread has.
  int64_t batches_;
  std::vector<Vector> preloaded_;
};

}  // namespace trivet::cuda
