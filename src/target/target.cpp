#include "target/target.h"

#include <algorithm>
#include <array>

#include "format/cuda_abi.h"
#include "platform/cpu.h"
#include "support/memory.h"

namespace trivet {
namespace {

constexpr int64_t kib = 1024;

/// Widest first. The caches are those of the smaller cores that have each instruction set.
std::vector<Target> known_targets() {
  return {
      {"cpu:avx512",
       "x86_64",
       "x86-64-v4",
       "skylake-avx512",
       {"avx2", "fma", "f16c", "bmi2", "avx512f", "avx512bw", "avx512dq", "avx512vl"},
       16,
       32,
       true,
       1024 * kib},
      {"cpu:avx2",
       "x86_64",
       "x86-64-v3",
       "generic",
       {"avx2", "fma", "f16c", "bmi2"},
       8,
       16,
       true,
       512 * kib},
      {"cpu:sse", "x86_64", "x86-64-v2", "generic", {"sse4.2"}, 4, 16, false, 256 * kib},
      {"cpu:neon", "aarch64", "generic", "generic", {"neon"}, 4, 32, true, 512 * kib},
  };
}

std::optional<Target> host_target() {
  std::optional<Target> target = best_target(host_features());
  if (target) {
    target->llvm_tuning = "native";
    if (const int64_t bytes = host_cache_bytes(2); bytes > 0) target->l2_bytes = bytes;
  }
  return target;
}

}  // namespace

std::optional<Target> find_target(const std::string& name) {
  if (name == "cpu") return host_target();
  for (const Target& target : known_targets()) {
    if (target.name == name) return target;
  }
  return std::nullopt;
}

Target gpu_target(int capability) {
  // The T4, A100, Orin, H100, B200 and B300. All others have at least the RTX 3090's shared memory.
  constexpr auto gpus = std::to_array<Gpu>({{75, 40, 64 * kib},
                                            {80, 108, 163 * kib},
                                            {87, 16, 163 * kib},
                                            {90, 132, 227 * kib},
                                            {100, 148, 227 * kib},
                                            {103, 148, 227 * kib}});
  const auto* known = std::ranges::find(gpus, capability, &Gpu::capability);
  const std::string feature = "sm_" + std::to_string(capability);
  return {.name = "cuda:" + feature,
          .architecture = std::string(cuda::architecture),
          .features = {feature},
          .gpu = known != gpus.end() ? *known : Gpu{capability, 82, 99 * kib}};
}

std::optional<Target> best_target(const std::vector<std::string>& features) {
  const auto present = [&](const std::string& f) { return std::ranges::count(features, f) > 0; };
  for (const Target& target : known_targets()) {
    if (std::ranges::all_of(target.features, present)) return target;
  }
  return std::nullopt;
}

RegisterTile register_tile(const Target& target, int vectors) {
  // Beside the sums live a row of weights, one broadcast input and, without FMA, one product.
  // AVX2: 6x2 + 2 + 1 = 15 of 16 registers. AVX-512 and NEON: 6x4 + 4 + 1 = 29 of 32.
  const int spare = target.registers - vectors - (target.has_fma ? 1 : 2);
  // Each row needs an address, and x86 has general registers for no more than eight.
  return {std::min(spare / vectors, 8), vectors};
}

RegisterTile best_tile(const Target& target, std::optional<int64_t> columns) {
  RegisterTile best = register_tile(target, target.registers / 8);
  if (!columns) return best;
  // A core does two FMAs and two loads per cycle, and an FMA takes four cycles.
  const auto cycles_per_row = [&](RegisterTile tile) {
    const int step = std::max({tile.rows * tile.vectors, tile.rows + tile.vectors, 8});
    const int64_t panels = ceil_div(*columns, int64_t{tile.vectors} * target.lanes);
    return static_cast<double>(panels * step) / (2 * tile.rows);
  };
  for (int vectors = best.vectors + 1; vectors >= 1; --vectors) {
    const RegisterTile tile = register_tile(target, vectors);
    // Other tiles load more per FMA, or more weights, so they have to save a clear tenth.
    if (cycles_per_row(tile) < 0.9 * cycles_per_row(best)) best = tile;
  }
  return best;
}

}  // namespace trivet
