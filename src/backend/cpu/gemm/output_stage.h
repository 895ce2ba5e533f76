// Where a GEMM's finished sums go.
#pragma once

#include "backend/cpu/gemm/blocking.h"
#include "backend/cpu/gemm/panels.h"

namespace trivet::cpu {

/// A position is the anchor's index but for its last axis.
class OutputStage {
 public:
  /// Gives the sums of a row, from a column of the panel on.
  using Sums = std::function<loop::Value(const Dim&, const Lanes&)>;

  virtual ~OutputStage() = default;

  /// How the rows must be cut.
  virtual RowBlocks blocks() const = 0;
  /// The calls that follow are for this block of this item.
  virtual void start(const Dims& item, const Dim& block) = 0;
  virtual bool prefetches() const { return true; }
  /// Asks for the memory that `put` will touch.
  virtual void prefetch(const Dims& position, const Dim& panel) = 0;
  virtual void put(const Dims& position, const Dim& panel, const Sums& sums) = 0;
  /// All the rows of the block have been put.
  virtual void finish(const Dim& /*panel*/) {}
};

/// Runs the group's epilogue, and stores the result.
std::unique_ptr<OutputStage> make_epilogue(KernelBuilder& b, const Cpu& target, const Gemm& gemm,
                                           const Panels& panels);

/// Keeps some of one panel's lines in a line buffer, and slides the group's `window` over that.
std::unique_ptr<OutputStage> make_chained_window(KernelBuilder& b, const Cpu& target,
                                                 const Gemm& gemm, const Panels& panels,
                                                 Value window);

}  // namespace trivet::cpu
