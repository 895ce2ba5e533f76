#include "platform/cpu.h"

#include <unistd.h>

#include <algorithm>

#ifdef __x86_64__
#include <cpuid.h>

#include <array>
#else
#include <sys/auxv.h>
#endif

namespace trivet {

std::vector<std::string> host_lacks(const std::string& architecture,
                                    std::vector<std::string> features) {
  if (architecture != host_architecture()) return {architecture};
  std::erase_if(features, [](const std::string& feature) {
    return std::ranges::count(host_features(), feature) > 0;
  });
  return features;
}

int64_t host_cache_bytes(int level) {
  return std::max(sysconf(level == 2 ? _SC_LEVEL2_CACHE_SIZE : _SC_LEVEL3_CACHE_SIZE), 0L);
}

#ifdef __x86_64__

std::string host_architecture() { return "x86_64"; }

std::string host_name() {
  constexpr unsigned first_leaf = 0x80000002;
  std::array<unsigned, 13> words{};  // Three leaves of four, and a zero to end the text.
  for (size_t leaf = 0; leaf < 3; ++leaf) {
    unsigned* word = &words[4 * leaf];
    __get_cpuid(first_leaf + leaf, word, word + 1, word + 2, word + 3);
  }
  std::string brand(reinterpret_cast<const char*>(words.data()));
  brand.erase(brand.find_last_not_of(' ') + 1).erase(0, brand.find_first_not_of(' '));
  return brand.empty() ? host_architecture() : brand + " (x86_64)";
}

const std::vector<std::string>& host_features() {
  static const std::vector<std::string> features = [] {
    std::vector<std::string> found;
    // The built-in takes only literals. It also checks that the system saves the wide registers.
#define TRIVET_PROBE(name) \
  if (__builtin_cpu_supports(name)) found.emplace_back(name)
    TRIVET_PROBE("sse4.2");
    TRIVET_PROBE("sse4a");
    TRIVET_PROBE("avx2");
    TRIVET_PROBE("fma");
    TRIVET_PROBE("f16c");
    TRIVET_PROBE("bmi2");
    TRIVET_PROBE("avx512f");
    TRIVET_PROBE("avx512bw");
    TRIVET_PROBE("avx512dq");
    TRIVET_PROBE("avx512vl");
    TRIVET_PROBE("avx512vnni");
    TRIVET_PROBE("avx512bf16");
    TRIVET_PROBE("avxvnni");
#undef TRIVET_PROBE
    return found;
  }();
  return features;
}

#elif defined(__aarch64__)

std::string host_architecture() { return "aarch64"; }

std::string host_name() { return host_architecture(); }

const std::vector<std::string>& host_features() {
  static const std::vector<std::string> features = [] {
    std::vector<std::string> found{"neon"};
    if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) found.emplace_back("dotprod");
    return found;
  }();
  return features;
}

#else
#error "Trivet runs on x86-64 and AArch64"
#endif

}  // namespace trivet
