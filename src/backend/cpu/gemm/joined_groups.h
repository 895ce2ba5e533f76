#pragma once

#include "backend/cpu/gemm/direct_sums.h"
#include "backend/cpu/gemm/output_transform.h"

namespace trivet::cpu {

/// The zeros that keep joined groups apart let a NaN or an infinity through. So a row whose sums
/// are not finite is computed again, from the definition.
class JoinedGroupsOutput : public OutputTransform {
 public:
  using OutputTransform::OutputTransform;

  loop::Value bypass_condition(Accumulators& accumulators) override {
    return are_finite(b, accumulators.totals());
  }

  void put(const ResultRow& row, const loop::Value& sums) override {
    b.when(are_finite(b, load_row(sums)), {},
           [&] { sum_directly(b, gemm, panels, row.item, row.position, row.panel, sums); });
    pass_on(row.position, row.panel, sums);
  }
};

}  // namespace trivet::cpu
