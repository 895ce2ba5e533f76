// The library is built for any CPU of its architecture, so the loops are in assembly. Each has
// twelve independent sums, which hide the instructions' latency.
#include "runtime/measure/integer_peak.h"

#include <algorithm>

#include "platform/cpu.h"

namespace trivet::runtime {
namespace {

bool has(const char* feature) { return std::ranges::count(host_features(), feature) > 0; }

#define TRIVET_FOR_SUMS(instructions) \
  "1: .irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions "\n.endr\n"

#ifdef __x86_64__

#define TRIVET_LOOP(instructions, after)                                                       \
  asm volatile(TRIVET_FOR_SUMS(instructions) "dec %0\njnz 1b\n" after                          \
               : "+r"(steps)                                                                   \
               :                                                                               \
               : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                 "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")
#define TRIVET_VNNI(encoding, r) \
  TRIVET_LOOP(encoding "vpdpbusd %%" r "14,%%" r "15,%%" r "\\sum", "vzeroupper")
// Without VNNI, the best that a kernel can do is to add its products up in 16 bits.
#define TRIVET_PAIRS(r)                                                                      \
  TRIVET_LOOP("vpmaddubsw %%" r "14,%%" r "15,%%" r "13\nvpaddw %%" r "13,%%" r "\\sum,%%" r \
              "\\sum",                                                                       \
              "vzeroupper")

/// Returns the multiply-adds that each sum takes in a step.
int run_loop(int64_t steps) {
  if (has("avx512vnni")) {
    TRIVET_VNNI("", "zmm");
  } else if (has("avx512bw")) {
    TRIVET_PAIRS("zmm");
  } else if (has("avxvnni")) {
    TRIVET_VNNI("%{vex%} ", "ymm");
  } else if (has("avx2")) {
    TRIVET_PAIRS("ymm");
  } else {
    TRIVET_LOOP("movdqa %%xmm15,%%xmm13\npmaddubsw %%xmm14,%%xmm13\npaddw %%xmm13,%%xmm\\sum", "");
    return 16;
  }
  return has("avx512bw") ? 64 : 32;
}

#else

#define TRIVET_LOOP(instructions)                                                                \
  asm volatile(".arch armv8.2-a+dotprod\n" TRIVET_FOR_SUMS(instructions) "subs %0,%0,1\nb.ne 1b" \
               : "+r"(steps)                                                                     \
               :                                                                                 \
               : "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11")

int run_loop(int64_t steps) {
  if (has("dotprod")) {
    TRIVET_LOOP("sdot v\\sum\\().4s,v14.16b,v15.16b");
    return 16;
  }
  TRIVET_LOOP("smlal v\\sum\\().4s,v14.4h,v15.4h");
  return 4;
}

#endif

}  // namespace

double run_integer_peak(int64_t steps) {
  return 2.0 * 12 * run_loop(steps) * static_cast<double>(steps);
}

}  // namespace trivet::runtime
