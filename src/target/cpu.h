// What a CPU is like, as far as the compiler cares.
#pragma once

#include <cstdint>
#include <optional>

#include "target/target.h"
#include "trivet/tensor.hpp"

namespace trivet {

struct VectorUnit {
  /// The widest that the target's features give it.
  static VectorUnit of(const Target& target);

  int bytes = 0;  ///< Of a register.
  int registers = 0;
  bool has_fma = false;
};

struct Cpu : Target {
  std::string llvm_cpu;     ///< With the features, it decides which instructions may be used.
  std::string llvm_tuning;  ///< Decides how they are scheduled; "native" is this machine.
  int64_t l2_bytes = 0;     ///< The cache that GEMMs are blocked for.
  /// The level that a stream is prefetched into. Intel's first level can wait for few lines at
  /// once.
  int streaming_cache = 2;
  /// Whether vectors of floats are added by units of their own, beside those that multiply-add.
  bool has_spare_adders = false;
  VectorUnit vectors = VectorUnit::of(*this);

  /// How many elements a vector register holds.
  int lanes(DType type = DType::F32) const {
    return vectors.bytes / static_cast<int>(size_of(type));
  }
};

/// "cpu", or an instruction set such as "cpu:avx2".
std::optional<Cpu> find_cpu(const std::string& name);

/// The same, less the instructions that only quantised models use.
Cpu without_dot_products(Cpu cpu);

/// The best instruction set that a processor with these features can run.
std::optional<Cpu> best_cpu(const std::vector<std::string>& features);

}  // namespace trivet
