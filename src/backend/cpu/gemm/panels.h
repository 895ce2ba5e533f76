// Walking a GEMM's columns, and packing B while the kernel runs, where it is not a constant.
#pragma once

#include "backend/cpu/gemm/a_loader.h"

namespace trivet::cpu {

/// The columns of a GEMM, in panels as wide as its microkernel.
class Panels {
 public:
  Panels(KernelBuilder& b, const Gemm& gemm, const Microkernel& microkernel)
      : microkernel(microkernel),
        width(microkernel.nr()),
        count(ceil_div(gemm.n, width)),
        b_(b),
        gemm_(gemm),
        lanes_(microkernel.lanes) {}

  /// Whether `for_columns` gives whole registers, each at a constant column. That repeats the
  /// epilogue's code for each register, so it needs a short and cheap one.
  bool are_unrolled() const;
  /// Over the columns of a panel that exist, counted from the panel's start.
  void for_columns(const Dim& panel, const KernelBuilder::VectorBody& body) const;

  /// The same, in one vector if it can, which interleaves the chains of its registers.
  void for_long_vectors(const Dim& panel, const KernelBuilder::VectorBody& body) const;
  /// The same, a register at a time.
  void for_vectors(const Dim& panel, const KernelBuilder::VectorBody& body) const;

  /// A stretch of K, which is at most `most` long.
  struct Steps {
    Dim first;
    Dim count;
    Dim most;
  };
  /// Whether `pack` takes only all of K. That is so for a convolution's weights that have
  /// each channel's taps side by side, since any block of K is strewn all over those.
  bool are_packed_whole() const;
  /// Writes that stretch of a panel to `to`, as `pack_weights` would have arranged it.
  void pack(const Dims& item, const Dim& panel, const Steps& steps, const loop::Value& to) const;

  Microkernel microkernel;
  int64_t width;
  Dim count;

 private:
  Dim columns_in(const Dim& panel) const;
  loop::Value weight(const Dims& index, const Lanes& lanes) const;
  loop::Value as_words(const loop::Value& x) const;
  loop::Value step_of_columns(const Dims& item, const Dim& k, const Dim& column,
                              const Lanes& lanes) const;
  Dim taps() const;
  Dims stored_index(const Dims& item, const Dim& place, const Dim& column) const;
  bool lies_along_k() const;
  void pack_transposed(const Dims& item, const Dim& panel, const Steps& steps,
                       const loop::Value& to) const;

  KernelBuilder& b_;
  const Gemm& gemm_;
  int lanes_;
};

}  // namespace trivet::cpu
