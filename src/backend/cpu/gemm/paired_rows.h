// What lies on both sides of the microkernel of a `paired_matmul`.
#pragma once

#include "backend/cpu/gemm/output_transform.h"

namespace trivet::cpu {

/// Scales each row to the size of the weights, in scratch memory, and sums its a0 a1. A row's
/// numbers depend on no other row.
class PairedRows : public ScratchRows {
 public:
  PairedRows(KernelBuilder& b, const Gemm& gemm, const Dim& most_rows, int lanes);

  /// The row with this number in the block has this sum of a0 a1, and was divided by this scale.
  loop::Value term(const Dim& number) const { return b.load(b.offset(terms_, number), 1); }
  loop::Value scale(const Dim& number) const { return b.load(b.offset(scales_, number), 1); }

 private:
  using Factors = std::function<std::pair<loop::Value, loop::Value>(const Dim&, const Lanes&)>;

  void pack_row(const Dim& place, const Dim& number) override;
  loop::Value sum_of_products(int lanes_left, const Factors& factors);

  int lanes_;
  loop::Value terms_;
  loop::Value scales_;
};

/// Takes the row's and the column's terms from each sum, and undoes the row's scale.
class PairedOutput : public OutputTransform {
 public:
  PairedOutput(KernelBuilder& b, const Gemm& gemm, const Panels& panels, OutputStage& stage,
               const PairedRows& rows)
      : OutputTransform(b, gemm, panels, stage), rows_(rows) {}

  bool can_be_bypassed() const override { return false; }
  void put(const ResultRow& row, const loop::Value& sums) override;

 private:
  const PairedRows& rows_;
};

}  // namespace trivet::cpu
