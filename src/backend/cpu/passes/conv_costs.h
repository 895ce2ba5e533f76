// The cost model for convolutions: the cycles that one core takes for each way to compute one. It
// adds up the multiplications, any transforms, and the streaming of the weights from memory.
#pragma once

#include <array>

#include "backend/cpu/gemm/microkernel.h"
#include "ir/primitives/winograd.h"
#include "passes/analysis/conv_plan.h"

namespace trivet::cpu {

using WinogradForm = std::array<WinogradAxis, 2>;

/// Those that the convolution's window allows, on floats or else `on_codes`.
std::vector<WinogradForm> winograd_forms(const Node& conv, bool on_codes);

ConvPlan plan_conv(const Node& conv, const Cpu& target);

class ConvCosts {
 public:
  /// It `is_gemm`, and has not been lowered.
  ConvCosts(const Node& conv, const Cpu& target);

  // These two are direct sums.
  double in_floats() const;
  double in_codes(const MicrokernelType& type, int64_t streak = 1) const;

  double to_round_input() const;
  double by_winograd(const WinogradForm& form) const;
  /// The cheapest of `forms`, if it saves a tenth of the `cycles`. A smaller gain is not worth the
  /// rounding, the larger weights or the longer code.
  std::optional<WinogradForm> form_that_beats(double cycles,
                                              const std::vector<WinogradForm>& forms) const;

 private:
  int64_t columns_for(const MicrokernelType& type) const;
  double products(const MicrokernelType& type, int64_t streak, int64_t rows, int64_t taps,
                  int64_t stored_taps) const;

  const Cpu& target_;
  std::vector<int64_t> dilations_;
  std::vector<int64_t> shape_;
  int64_t taps_;
  int64_t depth_;    ///< Of one tap, in one group.
  int64_t columns_;  ///< Of one group.
  bool has_bytes_;   ///< Its weights are stored so, even if it multiplies floats.
};

}  // namespace trivet::cpu
