// The mode for denormal numbers, on which arithmetic can be a hundred times slower.
#pragma once

#include <cstdint>

namespace trivet {

/// While it lives, its thread keeps denormals, or takes them as zero both as operands and as
/// results.
template <bool flushes>
class DenormalMode {
 public:
  DenormalMode() : saved_(mode()) { set_mode(flushes ? saved_ | flush : saved_ & ~flush); }
  DenormalMode(const DenormalMode&) = delete;
  DenormalMode& operator=(const DenormalMode&) = delete;
  ~DenormalMode() { set_mode(saved_); }

 private:
#ifdef __x86_64__
  using Mode = uint32_t;
  static constexpr Mode flush = (1U << 15) | (1U << 6);  // MXCSR's FTZ and DAZ.
  static Mode mode() { return __builtin_ia32_stmxcsr(); }
  static void set_mode(Mode value) { __builtin_ia32_ldmxcsr(value); }
#else
  using Mode = uint64_t;
  static constexpr Mode flush = 1U << 24;  // FPCR's FZ.
  static Mode mode() {
    Mode value = 0;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void set_mode(Mode value) { asm volatile("msr fpcr, %0" : : "r"(value) : "memory"); }
#endif

  Mode saved_;
};

using FlushDenormals = DenormalMode<true>;
/// For work on constants. Another library may have set the caller's thread to flush.
using KeepDenormals = DenormalMode<false>;

}  // namespace trivet
