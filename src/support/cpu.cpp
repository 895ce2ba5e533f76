#include "support/cpu.h"

namespace trivet {

#ifdef __x86_64__

std::string host_architecture() { return "x86_64"; }

const std::vector<std::string>& host_features() {
  static const std::vector<std::string> features = [] {
    std::vector<std::string> found;
    // The built-in takes only literals. It also checks that the system saves the wide registers.
#define TRIVET_PROBE(name) \
  if (__builtin_cpu_supports(name)) found.emplace_back(name)
    TRIVET_PROBE("sse4.2");
    TRIVET_PROBE("avx2");
    TRIVET_PROBE("fma");
    TRIVET_PROBE("f16c");
    TRIVET_PROBE("bmi2");
    TRIVET_PROBE("avx512f");
    TRIVET_PROBE("avx512bw");
    TRIVET_PROBE("avx512dq");
    TRIVET_PROBE("avx512vl");
#undef TRIVET_PROBE
    return found;
  }();
  return features;
}

#elif defined(__aarch64__)

std::string host_architecture() { return "aarch64"; }

const std::vector<std::string>& host_features() {
  static const std::vector<std::string> features{"neon"};
  return features;
}

#else
#error "Trivet runs on x86-64 and AArch64"
#endif

}  // namespace trivet
