// Measures what no kernel can beat on this machine: the FMA peak, the rate of a bare register tile
// whose operands are in L1, and the rate of reads from memory. `limits THREADS` prints them as
// JSON, per second.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

namespace {

// Independent chains hide an FMA's latency. There are as many as three quarters of the registers.
#if defined(__AVX512F__)
constexpr int lanes = 16, chains = 24;
#elif defined(__AVX__)
constexpr int lanes = 8, chains = 12;
#elif defined(__aarch64__)
constexpr int lanes = 4, chains = 24;
#else
constexpr int lanes = 4, chains = 12;
#endif

using Vector = float __attribute__((vector_size(lanes * sizeof(float))));

constexpr int64_t fma_steps = 10'000'000;
constexpr int64_t memory_bytes = int64_t{1} << 30;  // Far more than any cache holds.
constexpr int streams = 4;                          // One alone leaves the prefetchers idle.
constexpr int rounds = 9;

/// Hides a value from the optimiser, which must then both compute it and assume nothing about it.
void obscure(Vector& value) { asm volatile("" : "+m"(value)); }

void multiply_and_add() {
  Vector factor{};
  obscure(factor);
  std::array<Vector, chains> sums{};
  for (int chain = 0; chain < chains; ++chain) sums[chain] += static_cast<float>(chain);
  for (int64_t step = 0; step < fma_steps; ++step) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (Vector sum : sums) obscure(sum);
}

/// The same sums as a tile of six rows, which also has to load its operands.
void multiply_tile() {
  constexpr int rows = 6, vectors = chains / rows, depth = 64;
  std::array<std::array<float, depth>, rows> inputs{};
  std::array<std::array<Vector, vectors>, depth> weights{};
  std::array<Vector, chains> sums{};
  for (int64_t pass = 0; pass < fma_steps / depth; ++pass) {
    asm volatile("" : "+m"(inputs), "+m"(weights));
#pragma GCC unroll 4
    for (int k = 0; k < depth; ++k) {
#pragma GCC unroll 24
      for (int i = 0; i < chains; ++i) sums[i] += inputs[i / vectors][k] * weights[k][i % vectors];
    }
  }
#pragma GCC unroll 24
  for (Vector sum : sums) obscure(sum);
}

void read_all(const std::vector<Vector>& memory) {
  const size_t length = memory.size() / streams;
  std::array<Vector, streams> sums{};
  for (size_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
    for (int stream = 0; stream < streams; ++stream) sums[stream] += memory[stream * length + i];
  }
  for (Vector sum : sums) obscure(sum);
}

/// The shortest time in which all threads get through `work(thread)`.
template <class Work>
double best_seconds(int threads, const Work& work) {
  using Clock = std::chrono::steady_clock;
  Clock::duration best = Clock::duration::max();
  for (int round = 0; round < rounds; ++round) {
    const Clock::time_point start = Clock::now();
    std::vector<std::thread> team;
    for (int thread = 0; thread < threads; ++thread) team.emplace_back(work, thread);
    for (std::thread& member : team) member.join();
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double>(best).count();
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = std::max(1, argc > 1 ? std::stoi(argv[1]) : 1);
  const double flops = 2.0 * lanes * chains * fma_steps * threads;
  const std::vector shares(threads, std::vector<Vector>(memory_bytes / threads / sizeof(Vector)));
  fmt::print("{{\"flops\": {}, \"tile_flops\": {}, \"bytes\": {}}}\n",
             flops / best_seconds(threads, [](int) { multiply_and_add(); }),
             flops / best_seconds(threads, [](int) { multiply_tile(); }),
             memory_bytes / best_seconds(threads, [&](int thread) { read_all(shares[thread]); }));
}
