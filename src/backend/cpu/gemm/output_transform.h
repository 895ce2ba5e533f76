// What lies between a GEMM's accumulators and its output stage.
#pragma once

#include "backend/cpu/gemm/accumulators.h"
#include "backend/cpu/gemm/output_stage.h"

namespace trivet::cpu {

/// One row of one panel of the GEMM's result.
struct ResultRow {
  Dims item;
  Dims position;
  Dim number;  ///< Within its block of rows.
  Dim panel;
};

/// This one passes the sums on as they are.
class OutputTransform {
 public:
  OutputTransform(KernelBuilder& b, const Gemm& gemm, const Panels& panels, OutputStage& stage)
      : b(b), gemm(gemm), panels(panels), stage(stage) {}
  virtual ~OutputTransform() = default;

  /// Whether accumulators can go to the output stage straight from their registers.
  virtual bool can_be_bypassed() const { return true; }
  /// The condition under which these may. Null if there is none.
  virtual loop::Value bypass_condition(Accumulators& /*accumulators*/) { return {}; }

  /// Asks for the memory that `put` will touch.
  virtual void prefetch(const Dims& position, const Dim& panel) { stage.prefetch(position, panel); }
  /// `sums` are the row's, in scratch memory.
  virtual void put(const ResultRow& row, const loop::Value& sums) {
    pass_on(row.position, row.panel, sums);
  }

  KernelBuilder& b;
  const Gemm& gemm;
  const Panels& panels;
  OutputStage& stage;

 protected:
  void pass_on(const Dims& position, const Dim& panel, const loop::Value& sums) const {
    stage.put(position, panel, [&](const Dim& column, const Lanes& lanes) {
      return b.convert(b.read({sums, column}, {lanes.count}), gemm.anchor.dtype());
    });
  }

  std::vector<loop::Value> load_row(const loop::Value& sums) const {
    const int lanes = panels.microkernel.lanes;
    std::vector<loop::Value> vectors;
    for (int64_t column = 0; column < panels.width; column += lanes)
      vectors.push_back(b.load(b.offset(sums, column), lanes));
    return vectors;
  }
};

}  // namespace trivet::cpu
