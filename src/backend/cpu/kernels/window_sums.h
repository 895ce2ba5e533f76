// The sums of a pool, or of a convolution that keeps its channels apart, and their epilogue.
#pragma once

#include "backend/accumulator.h"
#include "backend/kernel_builder.h"
#include "ir/primitives/primitives.h"
#include "target/cpu.h"

namespace trivet::cpu {

/// Vectors run along the channels. Loops over taps are clipped to the input, so padding costs
/// nothing.
class WindowSums {
 public:
  /// Gives the input at an index.
  using Load = std::function<loop::Value(const Dims&, const Lanes&)>;

  WindowSums(KernelBuilder& b, const Cpu& target, Value anchor, Load load);

  /// One pixel, for several vectors of channels at once.
  void pixel(const Dims& pixel, const Dims& channels, const Lanes& lanes) const;

  /// `length` pixels along the last axis, which share their loads. No tap is clipped along it.
  void strip(const Dims& first, int length, const Dim& channel, const Lanes& lanes) const;

  /// Cuts `count` pixels into strips. `body` gets where each starts, and its length.
  void for_strips(const Dim& count, const std::function<void(const Dim&, int)>& body) const;

 private:
  Accumulator start(const Lanes& lanes) const;
  loop::Value input(const Dims& at, const Dim& channel, const Lanes& lanes) const;
  loop::Value weight(const Dims& tap, const Dim& channel, const Lanes& lanes) const;
  void finish(const Dims& point, const Accumulator& total, const Lanes& lanes) const;
  void for_taps(const Dims& position, const Dims& tap,
                const std::function<void(const Dims&)>& body) const;

  KernelBuilder& b_;
  Value anchor_;
  Window window_;
  Load load_;
  int longest_strip_;
};

}  // namespace trivet::cpu
