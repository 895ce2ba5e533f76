// Packing a contraction's second operand while the kernel runs, where it is not a constant.
#pragma once

#include "backend/cpu/gemm/row_source.h"

namespace trivet::cpu {

/// The columns of a contraction, in panels as wide as its register tile.
class Panels {
 public:
  Panels(KernelBuilder& b, const Contraction& problem, int vectors, int lanes)
      : width(int64_t{vectors} * lanes),
        count(ceil_div(problem.columns, width)),
        b_(b),
        problem_(problem),
        lanes_(lanes) {}

  /// Whether `for_columns` gives whole registers, each at a constant column.
  bool are_unrolled() const;
  /// Over the columns of a panel that exist, counted from the panel's start.
  void for_columns(const Dim& panel, const KernelBuilder::VectorBody& body) const;

  /// The same, in one vector if it can, which interleaves the chains of its registers.
  void for_long_vectors(const Dim& panel, const KernelBuilder::VectorBody& body) const;
  /// The same, a register at a time.
  void for_vectors(const Dim& panel, const KernelBuilder::VectorBody& body) const;

  /// A stretch of the depth, which is at most `most` long.
  struct Steps {
    Dim first;
    Dim count;
    Dim most;
  };
  /// Whether `stage` takes only the whole depth. That is so for a convolution's weights that have
  /// each channel's taps side by side, since any block of the depth is strewn all over those.
  bool are_staged_whole() const;
  /// Writes a row of `width` floats to `to` for each of `steps`.
  void stage(const Dims& item, const Dim& panel, const Steps& steps, const loop::Value& to) const;

  int64_t width;
  Dim count;

 private:
  Dim columns_in(const Dim& panel) const;
  loop::Value weight(const Dims& index, const Lanes& lanes) const;
  Dim taps() const;
  Dims stored_index(const Dims& item, const Dim& place, const Dim& column) const;
  bool lies_along_depth() const;
  void stage_turned(const Dims& item, const Dim& panel, const Steps& steps,
                    const loop::Value& to) const;

  KernelBuilder& b_;
  const Contraction& problem_;
  int lanes_;
};

}  // namespace trivet::cpu
