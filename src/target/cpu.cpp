#include "target/cpu.h"

#include <set>

#include "platform/cpu.h"

namespace trivet {
namespace {

constexpr int64_t kib = 1024;

/// Widest first. The caches are those of the smaller cores that have each instruction set.
std::vector<Cpu> known_cpus() {
  const std::vector<std::string> avx2{"avx2", "fma", "f16c", "bmi2"};
  std::vector<std::string> avx512 = avx2;
  avx512.insert(avx512.end(), {"avx512f", "avx512bw", "avx512dq", "avx512vl"});
  const auto with = [](std::vector<std::string> features, const char* more) {
    features.emplace_back(more);
    return features;
  };
  const std::vector<std::string> vnni = with(avx512, "avx512vnni");
  // Intel's cores multiply bfloat16 more slowly than float32, and only AMD's have SSE4a.
  const std::vector<std::string> zen4 = with(with(vnni, "avx512bf16"), "sse4a");
  return {
      {{"cpu:zen4", "x86_64", zen4}, "x86-64-v4", "znver4", 1024 * kib, 1, true},
      {{"cpu:avx512vnni", "x86_64", vnni}, "x86-64-v4", "skylake-avx512", 1024 * kib},
      {{"cpu:avx512", "x86_64", avx512}, "x86-64-v4", "skylake-avx512", 1024 * kib},
      {{"cpu:avxvnni", "x86_64", with(avx2, "avxvnni")}, "x86-64-v3", "generic", 512 * kib},
      {{"cpu:avx2", "x86_64", avx2}, "x86-64-v3", "generic", 512 * kib},
      {{"cpu:sse", "x86_64", {"sse4.2"}}, "x86-64-v2", "generic", 256 * kib},
      {{"cpu:dotprod", "aarch64", {"neon", "dotprod"}}, "generic", "generic", 512 * kib},
      {{"cpu:neon", "aarch64", {"neon"}}, "generic", "generic", 512 * kib},
  };
}

std::optional<Cpu> host_cpu() {
  std::optional<Cpu> cpu = best_cpu(host_features());
  if (cpu) {
    cpu->llvm_tuning = "native";
    if (const int64_t bytes = host_cache_bytes(2); bytes > 0) cpu->l2_bytes = bytes;
  }
  return cpu;
}

}  // namespace

VectorUnit VectorUnit::of(const Target& target) {
  if (target.has("neon")) return {.bytes = 16, .registers = 32, .has_fma = true};
  if (target.has("avx512f")) return {.bytes = 64, .registers = 32, .has_fma = true};
  return {.bytes = target.has("avx2") ? 32 : 16, .registers = 16, .has_fma = target.has("fma")};
}

std::optional<Cpu> find_cpu(const std::string& name) {
  if (name == "cpu") return host_cpu();
  for (const Cpu& cpu : known_cpus()) {
    if (cpu.name == name) return cpu;
  }
  return std::nullopt;
}

Cpu without_dot_products(Cpu cpu) {
  const bool has_usual_name = cpu.name == best_cpu(cpu.features).value().name;
  const std::set<std::string> unused{"avx512vnni", "avx512bf16", "sse4a", "avxvnni", "dotprod"};
  std::erase_if(cpu.features, [&](const std::string& feature) { return unused.contains(feature); });
  if (has_usual_name) cpu.name = best_cpu(cpu.features).value().name;
  return cpu;
}

std::optional<Cpu> best_cpu(const std::vector<std::string>& features) {
  const auto present = [&](const std::string& f) { return std::ranges::count(features, f) > 0; };
  for (const Cpu& cpu : known_cpus()) {
    if (std::ranges::all_of(cpu.features, present)) return cpu;
  }
  return std::nullopt;
}

}  // namespace trivet
