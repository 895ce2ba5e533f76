// Bytes by weights of any size, on x86 without VNNI. `pmaddubsw` saturates only where two
// neighbouring codes add up to more than 256, and after a ReLU few do. So an A loader lists the
// steps at which it may, and an output transform replaces what those added by their exact products.
#pragma once

#include "backend/cpu/gemm/output_transform.h"

namespace trivet::cpu {

/// Gives the rows of another loader as they are.
class WatchedRows : public ALoader {
 public:
  WatchedRows(KernelBuilder& b, const Gemm& gemm, const Dim& most_rows,
              const Microkernel& microkernel);

  void pack(const Dim& count) override;
  loop::Value row(const Row& row) override;
  Dim tap_offset(const Dim& tap) const override { return rows_->tap_offset(tap); }

  /// Whether the block has no step to repair.
  loop::Value is_clean() const;
  /// Calls `body` with the number and the codes of each such step of a row of the block.
  void for_steps(const Dim& row,
                 const std::function<void(const Dim&, const loop::Value&)>& body) const;

 private:
  void watch(const loop::Value& codes, const Dim& first_step);
  loop::Value are_large(const loop::Value& codes) const;
  Dim listed_before(const Dim& row) const;

  KernelBuilder& b_;
  const Gemm& gemm_;
  std::unique_ptr<ALoader> rows_;
  Dim most_rows_;
  Dim capacity_;
  int bytes_;  ///< That are looked at together.
  loop::Value
      starts_;        ///< Where each row's steps start in the list. The last is the list's length.
  loop::Value list_;  ///< A step's number, and then its four codes.
};

class SaturationRepair : public OutputTransform {
 public:
  SaturationRepair(KernelBuilder& b, const Gemm& gemm, const Panels& panels, OutputStage& stage,
                   const WatchedRows& rows)
      : OutputTransform(b, gemm, panels, stage), rows_(rows) {}

  loop::Value bypass_condition(Accumulators& /*accumulators*/) override { return rows_.is_clean(); }
  void put(const ResultRow& row, const loop::Value& sums) override;

 private:
  const WatchedRows& rows_;
};

}  // namespace trivet::cpu
