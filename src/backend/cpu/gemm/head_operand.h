// The keys or the values of one head, as B of attention's microkernels. They are read where they
// lie if they are panels already, as the pages of a cache are, in 16 bits or in 32. Any others are
// packed into scratch memory first.
#pragma once

#include "backend/cpu/gemm/accumulators.h"
#include "backend/cpu/gemm/blocking.h"
#include "backend/cpu/gemm/head_matmul.h"
#include "backend/cpu/gemm/panels.h"

namespace trivet::cpu {

/// Whether the B of `first` lies in whole strips, each with a row of keys for each step of K.
bool has_paged_keys(const KernelBuilder& b, const Gemm& first);

/// A float32 microkernel that can read the B of `second` where it lies, if there is one.
std::optional<Microkernel> microkernel_for_values(const KernelBuilder& b, const Cpu& target,
                                                  const Gemm& second);

class HeadOperand {
 public:
  /// With a `row_length`, it is read in place, and its steps of K are so far apart.
  HeadOperand(KernelBuilder& b, const HeadMatmul& matmul, std::optional<int64_t> row_length);

  bool is_in_place() const { return row_length_.has_value(); }
  /// The calls that follow are for the head with this number.
  void start(const Dim& head);
  /// The panel from this column on, from this step of K on.
  loop::Value address(const Dim& step, const Dim& column) const;
  BOperand at(const Dim& step, const Dim& column) const;
  /// The same for any head of one that is read in place.
  loop::Value address_in(const Dims& head, const Dim& step, const Dim& column) const;

  Gemm gemm;
  Panels panels;
  Dim depth;  ///< K, in whole steps.
  Dims item;  ///< The two matmuls may number the heads in different shapes.
  Dims next_item;

 private:
  KernelBuilder& b_;
  std::optional<int64_t> row_length_;
  loop::Value packed_;
};

}  // namespace trivet::cpu
