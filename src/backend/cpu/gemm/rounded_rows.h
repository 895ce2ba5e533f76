// A of a `block_matmul` that rounds its rows. A block of them becomes int8 in scratch memory, with
// what a microkernel needs to know of each span: so much of K as has one scale in both operands.
#pragma once

#include "backend/gemm.h"
#include "backend/kernel_builder.h"

namespace trivet::cpu {

class RoundedRows {
 public:
  /// The weights that meet these rows are `zero` too large, and may have minima.
  RoundedRows(KernelBuilder& b, const Gemm& gemm, int lanes, int64_t zero);

  /// Makes room for so many rows.
  void reserve(const Dim& rows);
  void pack(const Dim& first, const Dim& count);

  /// Where a row of the block starts. The functions below take that, and a place along K.
  loop::Value row(const Dim& number) const;
  /// The four codes from there on, in each lane.
  loop::Value codes(const loop::Value& row, const Dim& k) const;
  loop::Value scale(const loop::Value& row, const Dim& k) const;
  /// What the span's sums start from, which makes up for the weights' zero.
  loop::Value start(const loop::Value& row, const Dim& k) const;
  /// Of the span's rounded elements. A minimum is multiplied by this.
  loop::Value sum(const loop::Value& row, const Dim& k) const;

  int64_t block;
  int64_t span;
  int64_t row_bytes;

 private:
  enum class Table : uint8_t { Scales, Starts, Sums };

  loop::Value entry(Table table, const loop::Value& row, const Dim& k) const;
  loop::Value elements(const Dims& position, const Dim& k) const;
  loop::Value find_scale(const Dims& position, const Dim& first) const;
  void round_span(const Dims& position, const Dim& first, const loop::Value& scale,
                  const loop::Value& inverse, const loop::Value& row) const;

  KernelBuilder& b_;
  const Gemm& gemm_;
  int lanes_;
  int64_t zero_;
  bool has_sums_;
  int64_t depth_;
  int piece_;  ///< How many elements are rounded as one vector.
  loop::Value memory_;
};

}  // namespace trivet::cpu
