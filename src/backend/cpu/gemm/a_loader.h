// Where a microkernel finds A, the first operand of a GEMM.
#pragma once

#include <memory>

#include "backend/cpu/gemm/microkernel.h"
#include "backend/gemm.h"
#include "backend/kernel_builder.h"
#include "support/memory.h"

namespace trivet::cpu {

/// A row of an item, and its place in a block's tiles.
struct Row {
  Dim number;
  Dim tile;
  int64_t within = 0;
};

/// Gives a microkernel its rows. A row's K is `taps` runs of `run` adjacent elements.
class ALoader {
 public:
  virtual ~ALoader() = default;

  /// The calls that follow are for the block of rows from `first` on.
  void start(const Dims& item, const Dim& first) {
    item_ = item;
    first_ = first;
  }
  /// Makes `count` rows ready, until it is called again.
  virtual void pack(const Dim& /*count*/) {}
  /// The start of one of those rows.
  virtual loop::Value row(const Row& row) = 0;
  /// How far from a row's start a tap's run begins.
  virtual Dim tap_offset(const Dim& /*tap*/) const { return 0; }

  Dim taps = 1;
  Dim run;
  /// How many rows are interleaved in memory, in runs of `interleaved_run` elements.
  int64_t interleaved = 1;
  /// Where an order takes its steps from several runs, how far from a row's start each step is.
  /// Such a row counts as one run.
  loop::Value step_offsets;

 protected:
  const Dims& item() const { return item_; }
  const Dim& first() const { return first_; }

 private:
  Dims item_;
  Dim first_;
};

/// Keeps a block's rows in scratch memory, each as a single run.
class ScratchRows : public ALoader {
 public:
  ScratchRows(KernelBuilder& b, const Gemm& gemm, const Dim& most_rows, DType type);

  void pack(const Dim& count) final;
  loop::Value row(const Row& row) final;

 protected:
  /// Computes the item's row `number`, which is at `place` in the block.
  virtual void pack_row(const Dim& place, const Dim& number) = 0;
  Location element(const Dim& place, const Dim& k) const { return {rows_, place * stride_ + k}; }

  KernelBuilder& b;
  const Gemm& gemm;

 private:
  Dim most_rows_;
  Dim stride_;
  loop::Value rows_;
};

/// What a convolution takes its input to be beyond the edges of an image, as `type`.
loop::Value padding_of(KernelBuilder& b, const Gemm& gemm, const Dim& image, DType type);

/// Reads the first operand where it lies, if it can. Otherwise each block of up to `most_rows` rows
/// is first computed into scratch memory, with its padding. No element is stored once per tap.
std::unique_ptr<ALoader> make_a_loader(KernelBuilder& b, const Gemm& gemm, const Dim& most_rows,
                                       const Microkernel& microkernel);

}  // namespace trivet::cpu
