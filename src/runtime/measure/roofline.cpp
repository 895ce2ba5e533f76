#include "runtime/measure/roofline.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <functional>
#include <span>

#include "platform/cpu.h"
#include "platform/pages.h"
#include "platform/thread_pool.h"
#include "runtime/measure/integer_peak.h"
#include "support/memory.h"

namespace trivet::runtime {
namespace {

constexpr int64_t fma_steps = 1 << 21;  // Some ten milliseconds.

enum class Loop : uint8_t { Peak, Tile, ReadOne, ReadTwo, ReadFour };

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

/// Independent chains hide an FMA's latency. There are as many as three quarters of the registers.
template <class Vector, int chains>
struct Loops {
  static constexpr int lanes = sizeof(Vector) / sizeof(float);
  static constexpr double flops = 2.0 * lanes * chains * fma_steps;

  /// Hides a value from the optimiser, which must then compute it, and assume nothing about it.
  static void obscure(Vector& value) { asm volatile("" : "+m"(value)); }

  template <int count>
  static void keep(const Vector (&sums)[count]) {
#pragma GCC unroll 24
    for (Vector sum : sums) obscure(sum);
  }

  static void peak() {
    Vector factor{};
    obscure(factor);
    Vector sums[chains];
#pragma GCC unroll 24
    for (int chain = 0; chain < chains; ++chain) sums[chain] = factor + static_cast<float>(chain);
    for (int64_t step = 0; step < fma_steps; ++step) {
#pragma GCC unroll 24
      for (Vector& sum : sums) sum = sum * factor + factor;
    }
    keep(sums);
  }

  /// The same sums as a tile of six rows, which also has to load its operands.
  static void tile() {
    constexpr int rows = 6, vectors = chains / rows, depth = 64;
    float inputs[rows][depth]{};
    Vector weights[depth][vectors]{};
    Vector sums[chains]{};
    for (int64_t pass = 0; pass < fma_steps / depth; ++pass) {
      asm volatile("" : "+m"(inputs), "+m"(weights));
#pragma GCC unroll 4
      for (int k = 0; k < depth; ++k) {
#pragma GCC unroll 24
        for (int i = 0; i < chains; ++i)
          sums[i] += inputs[i / vectors][k] * weights[k][i % vectors];
      }
    }
    keep(sums);
  }

  /// One stream leaves the prefetchers of some cores idle, and four are too many for others.
  template <int streams>
  static void read(std::span<const std::byte> memory) {
    const auto* vectors = reinterpret_cast<const Vector*>(memory.data());
    const size_t length = memory.size() / sizeof(Vector) / streams;
    constexpr int each = 4 / streams;
    Vector sums[4]{};
    for (size_t i = 0; i + each <= length; i += each) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) sums[j] += vectors[j / each * length + i + j % each];
    }
    keep(sums);
  }

  /// Returns the work done, in FLOPs or bytes.
  static double run(Loop loop, std::span<const std::byte> memory) {
    if (loop == Loop::Peak) peak();
    if (loop == Loop::Tile) tile();
    if (loop == Loop::ReadOne) read<1>(memory);
    if (loop == Loop::ReadTwo) read<2>(memory);
    if (loop == Loop::ReadFour) read<4>(memory);
    return memory.empty() ? flops : static_cast<double>(memory.size());
  }
};

#ifdef __x86_64__

// The library is built for any x86-64. `flatten` brings the loops under the wider instruction sets.

[[gnu::target("avx512f"), gnu::flatten]] double run_avx512(Loop loop,
                                                           std::span<const std::byte> memory) {
  return Loops<Floats16, 24>::run(loop, memory);
}

[[gnu::target("avx2,fma"), gnu::flatten]] double run_avx2(Loop loop,
                                                          std::span<const std::byte> memory) {
  return Loops<Floats8, 12>::run(loop, memory);
}

double run_widest(Loop loop, std::span<const std::byte> memory) {
  const auto has = [](const char* name) { return std::ranges::count(host_features(), name) > 0; };
  if (has("avx512f")) return run_avx512(loop, memory);
  if (has("avx2") && has("fma")) return run_avx2(loop, memory);
  return Loops<Floats4, 12>::run(loop, memory);
}

#else

double run_widest(Loop loop, std::span<const std::byte> memory) {
  return Loops<Floats4, 24>::run(loop, memory);
}

#endif

/// The best rate, in billions a second, at which all threads together do their `work(thread)`.
double best_rate(int threads, const std::function<double(int64_t)>& work, int rounds = 9) {
  double best = 0;
  std::atomic<double> each = 0;
  for (int round = 0; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    parallel_for(threads, [&](int64_t thread) { each = work(thread); });
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, each * threads / time.count());
  }
  return best;
}

/// A piece of memory for each thread to read.
class Pieces {
 public:
  Pieces(int threads, int64_t total)
      : threads_(threads),
        bytes_(round_up(total / threads, cache_line)),
        memory_(allocate_pages(bytes_ * threads)) {
    // Until they are written, all pages are the same one.
    parallel_for(threads, [&](int64_t thread) { std::memset(of(thread).data(), 0, bytes_); });
  }

  /// That of the best loop, in the best of some `rounds`, each of which takes so many `passes`.
  double rate(int rounds, int64_t passes) const {
    double best = 0;
    for (const Loop loop : {Loop::ReadOne, Loop::ReadTwo, Loop::ReadFour}) {
      const auto read = [&](int64_t thread) {
        double bytes = 0;
        for (int64_t pass = 0; pass < passes; ++pass) bytes += run_widest(loop, of(thread));
        return bytes;
      };
      best = std::max(best, best_rate(threads_, read, rounds));
    }
    return best;
  }

 private:
  std::span<std::byte> of(int64_t thread) const {
    return {memory_.get() + thread * bytes_, static_cast<size_t>(bytes_)};
  }

  int threads_;
  int64_t bytes_;
  std::shared_ptr<std::byte> memory_;
};

double memory_rate(int threads) {
  // Far more than the caches hold. Many cores may have several L3s, of which the system names one.
  constexpr int64_t mebibyte = 1 << 20;
  const int64_t cached = std::max<int64_t>(host_cache_bytes(3), 4 * mebibyte * threads);
  return Pieces(threads, std::clamp(8 * cached, 256 * mebibyte, 1024 * mebibyte)).rate(4, 1);
}

}  // namespace

std::function<double()> make_bandwidth_probe(int64_t bytes) {
  const int64_t passes = ceil_div(int64_t{2} << 30, bytes);
  return [pieces = Pieces(get_num_threads(), bytes), passes] { return pieces.rate(1, passes); };
}

MachineLimits measure_roofline() {
  const int threads = get_num_threads();
  return {
      .threads = threads,
      .gflops = best_rate(threads, [](int64_t) { return run_widest(Loop::Peak, {}); }),
      .tile_gflops = best_rate(threads, [](int64_t) { return run_widest(Loop::Tile, {}); }),
      .gbps = memory_rate(threads),
      .integer_gflops = best_rate(threads, [](int64_t) { return run_integer_peak(fma_steps); })};
}

}  // namespace trivet::runtime
