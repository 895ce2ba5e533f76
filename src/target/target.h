// What a processor is like, as far as the compiler cares.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trivet {

/// An NVIDIA GPU.
struct Gpu {
  int capability = 0;        ///< 90 for sm_90.
  int multiprocessors = 0;   ///< A grid of fewer blocks leaves some of the GPU idle.
  int64_t shared_bytes = 0;  ///< The most that one block can have.
};

struct Target {
  std::string name;                   ///< Such as "cpu:avx2".
  std::string architecture;           ///< As `host_architecture` names it.
  std::string llvm_cpu;               ///< Decides which instructions may be used.
  std::string llvm_tuning;            ///< Decides how they are scheduled; "native" is this machine.
  std::vector<std::string> features;  ///< What a CPU needs to run the code.
  int lanes = 0;                      ///< The floats in a vector register.
  int registers = 0;
  bool has_fma = false;
  int64_t l2_bytes = 0;    ///< The cache that GEMMs are blocked for.
  std::optional<Gpu> gpu;  ///< If it is set, only the name counts beside it.
};

/// "cpu", "cpu:sse", "cpu:avx2", "cpu:avx512" or "cpu:neon".
std::optional<Target> find_target(const std::string& name);

/// "cuda:sm_" and the capability, which is at least `oldest_gpu`.
Target gpu_target(int capability);
inline constexpr int oldest_gpu = 75;

/// The widest target that a CPU with these features can run.
std::optional<Target> best_target(const std::vector<std::string>& features);

/// The block of results that a GEMM keeps in registers.
struct RegisterTile {
  int rows;
  int vectors;
};

/// Rows that are packed for a tile take turns, with this many floats each.
inline constexpr int packed_run = 8;

/// The tallest tile that is `vectors` wide.
RegisterTile register_tile(const Target& target, int vectors);

/// The fastest tile for a result with this many columns. Its width is that of packed weights.
RegisterTile best_tile(const Target& target, std::optional<int64_t> columns);

}  // namespace trivet
