#include "backend/cuda/gemm/tiling.h"

#include <algorithm>
#include <array>

#include "backend/cuda/kernels/threads.h"
#include "ir/expr/shape.h"
#include "ir/loop/ir.h"
#include "passes/analysis/estimates.h"
#include "support/memory.h"

namespace trivet::cuda {
namespace {

constexpr std::array tile_rows{16, 32, 64, 128};
constexpr std::array tile_columns{8, 16, 24, 32, 48, 64, 96, 128};
constexpr std::array split_counts{1, 2, 3, 4, 8, 16};
constexpr int most_stages = 12;
/// Where the tiers of a symbolic number of rows end. The first is for decoding.
constexpr std::array<int64_t, 2> tier_ends{16, 256};
constexpr int64_t rows_of_last_tier = 4096;

// For one multiprocessor, in work per cycle and in cycles. They are fitted to an H100's times for
// some 1,500 tilings of the layers of BERT and ResNet-50.
constexpr double l2_bytes_per_cycle = 56;
constexpr double shared_bytes_per_cycle = 128;
constexpr double warpgroup_products_per_cycle = 2048;
constexpr double tensor_products_per_cycle = 1024;
constexpr double float_products_per_cycle = 110;
constexpr double load_latency = 600;
constexpr double barrier_cycles = 60;  // With the wait for the first fragments.
constexpr double result_cycles = 10;   // For each that a thread's epilogue makes.
constexpr double split_cycles = 1500;  // Three trips to the second-level cache.
/// Without wgmma, one block's warps are too few to hide each other's waits.
constexpr double lone_slowness = 1.1;
/// How much of a block's first weights arrives while the kernel before still runs.
constexpr double early_share = 0.66;

/// Two kinds of work that overlap, but not wholly.
double overlapped(double a, double b) { return std::max(a, b) + std::min(a, b) / 4; }

/// The sizes to plan for.
struct Plan {
  const Gpu& gpu;
  int64_t items;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int element_bytes;
  bool on_tensor_cores;
  bool is_bounded;  ///< Whether no size can be greater than it is planned for.
  bool has_packed_weights;
  bool has_ragged_rows;
  bool is_one_of_tiers = false;       ///< Then its blocks must suit those of the others.
  bool keeps_sums_whole = false;      ///< Then neither warps nor blocks share K.
  std::optional<bool> by_warpgroups;  ///< If another tier has settled that.

  int64_t tiles(const Tiling& t) const {
    return items * ceil_div(rows, t.rows) * ceil_div(columns, t.columns);
  }
  int64_t steps(const Tiling& t) const { return ceil_div(depth, int64_t{t.depth} * t.splits); }
  /// Whether each block can have a multiprocessor to itself.
  bool is_one_wave(const Tiling& t) const {
    return is_bounded && tiles(t) * t.splits <= gpu.multiprocessors;
  }
  /// Whether a second block has room beside it: one of this kernel's, or of the next kernel's.
  bool fits_twice(const Tiling& t) const {
    return !t.has_all_registers() &&
           2 * t.shared_bytes(element_bytes) + block_reserve <= gpu.shared_bytes;
  }
};

int count_stages(const Plan& plan, Tiling t) {
  const int64_t least = plan.is_bounded && plan.steps(t) == 1 ? 1 : 2;
  // Without cp.async, nothing is on its way while a thread multiplies.
  const int64_t most = plan.gpu.capability < 80 ? 2 : most_stages;
  t.stages = static_cast<int>(std::clamp(plan.steps(t), least, most));
  // A lone block still leaves room for one of a lighter kernel.
  const auto fits = [&] {
    if (t.has_all_registers()) return t.shared_bytes(plan.element_bytes) <= plan.gpu.shared_bytes;
    return plan.is_one_wave(t) && !plan.is_one_of_tiers
               ? 4 * t.shared_bytes(plan.element_bytes) <= 3 * plan.gpu.shared_bytes
               : plan.fits_twice(t);
  };
  while (t.stages > least && !fits()) --t.stages;
  return t.stages;
}

bool is_possible(const Plan& plan, const Tiling& t) {
  if (t.rows % (t.row_warps * fragment_rows) != 0 ||
      t.columns % (t.column_warps * fragment_columns) != 0)
    return false;
  if (plan.keeps_sums_whole && t.depth_warps * t.splits > 1) return false;
  if (plan.by_warpgroups.value_or(t.by_warpgroups) != t.by_warpgroups) return false;
  // The addresses of all tiers' copies compete for the registers.
  if (plan.is_one_of_tiers && t.rows * t.depth * plan.element_bytes > (16 << 10)) return false;
  const bool may_split = plan.is_bounded && plan.tiles(t) < plan.gpu.multiprocessors;
  return ((t.by_warpgroups && !plan.is_one_of_tiers) || !t.has_all_registers()) &&
         (t.splits == 1 || may_split) && t.depth % (t.depth_warps * fragment_depth) == 0 &&
         t.shared_bytes(plan.element_bytes) <= plan.gpu.shared_bytes;
}

/// The cycles that one step keeps a multiprocessor's parts busy.
struct StepCost {
  double loading;
  double working;
  double both;
};

StepCost cost_of_step(const Plan& plan, const Tiling& t) {
  const double line_bytes = t.depth * plan.element_bytes;
  const double loading = (t.rows + t.columns) * line_bytes / l2_bytes_per_cycle;
  // Each line is written to shared memory once, and read by each warp or warpgroup that needs it.
  const int row_readers = t.by_warpgroups ? t.rows / square_side : t.row_warps;
  const int lines = t.rows * (t.column_warps + 1) + t.columns * (row_readers + 1);
  const double sharing = lines * line_bytes / shared_bytes_per_cycle;
  const double products = t.rows * t.columns * t.depth;
  if (t.by_warpgroups) {
    const double working = std::max(sharing, products / warpgroup_products_per_cycle);
    return {loading, working, std::max(loading, working)};
  }
  const double rate = plan.on_tensor_cores ? tensor_products_per_cycle : float_products_per_cycle;
  const double working = overlapped(sharing, products / rate) + barrier_cycles;
  return {loading, working, overlapped(loading, working)};
}

/// Roughly how long the busiest multiprocessor takes.
double cycles(const Plan& plan, const Tiling& t) {
  const auto [loading, working, step] = cost_of_step(plan, t);
  const auto steps = static_cast<double>(plan.steps(t));
  const double ahead = steps <= t.stages ? steps : t.steps_ahead();
  // With few stages, a step's operands are asked for too late to be there in time.
  const double pace = ahead == steps ? step : std::max(step, (load_latency + loading) / ahead);
  const double ending = 2 * static_cast<double>(t.sums_bytes()) / shared_bytes_per_cycle +
                        result_cycles * t.rows * t.columns / t.threads();
  double alone = load_latency + loading + (steps - 1) * pace + working + ending;
  if (plan.has_packed_weights && plan.is_one_wave(t))
    alone -= early_share * ahead * loading * t.columns / (t.rows + t.columns);
  if (plan.has_ragged_rows) {
    // A thread waits for each chunk that it gathers.
    const int chunks = t.rows * t.depth * plan.element_bytes / widest_access;
    alone += steps * static_cast<double>(ceil_div(chunks, t.threads())) * load_latency;
  }
  // Each split stores its sums, and the last one loads them all.
  const double joining = 4.0 * (t.splits + 1) * t.rows * t.columns / l2_bytes_per_cycle;
  const auto blocks =
      static_cast<double>(ceil_div(plan.tiles(t) * t.splits, plan.gpu.multiprocessors));
  // A second block on the multiprocessor works while the first one waits.
  const double further = plan.fits_twice(t) ? std::max(steps * step + ending, alone / 2)
                                            : alone * (t.by_warpgroups ? 1 : lone_slowness);
  return alone + (blocks - 1) * further + (t.splits > 1 ? split_cycles + joining : 0);
}

/// Each way to cut a tile among the warps, with steps of 64 to 512 bytes.
void add_candidates(const Plan& plan, Tiling t, int warps, std::vector<Tiling>& found) {
  for (t.row_warps = 1; t.row_warps <= warps; t.row_warps *= 2) {
    for (t.column_warps = 1; t.row_warps * t.column_warps <= warps; t.column_warps *= 2) {
      t.depth_warps = warps / (t.row_warps * t.column_warps);
      for (int bytes = 64; bytes <= 512; bytes *= 2) {
        t.depth = bytes / plan.element_bytes;
        t.stages = count_stages(plan, t);
        if (is_possible(plan, t)) found.push_back(t);
      }
    }
  }
}

/// A block is one warpgroup, or two that halve its rows or its columns.
void add_warpgroup_candidates(const Plan& plan, std::vector<Tiling>& found) {
  for (const auto& [down, across] : {std::pair{1, 1}, {2, 1}, {1, 2}}) {
    if (plan.is_one_of_tiers && down * across == 1) continue;
    for (const int columns : warpgroup_columns) {
      for (const int splits : split_counts) {
        Tiling t{.rows = down * square_side,
                 .columns = across * columns,
                 .depth = square_side,
                 .row_warps = down * square_side / fragment_rows,
                 .column_warps = across,
                 .depth_warps = 1,
                 .splits = splits,
                 .by_warpgroups = true};
        t.stages = count_stages(plan, t);
        if (is_possible(plan, t) && plan.steps(t) * t.depth <= block_depth) found.push_back(t);
      }
    }
  }
}

Tiling best_tiling(const Plan& plan) {
  std::vector<Tiling> candidates;
  if (plan.on_tensor_cores && plan.has_packed_weights && has_warpgroups(plan.gpu))
    add_warpgroup_candidates(plan, candidates);
  for (const int rows : tile_rows) {
    for (const int columns : tile_columns) {
      for (const int splits : split_counts) {
        const Tiling tile{.rows = rows, .columns = columns, .splits = splits};
        add_candidates(plan, tile, 8, candidates);
        // Four warps have fewer sums to add up, but cannot keep a busy multiprocessor fed, and
        // lack the registers for copies without cp.async.
        if (plan.on_tensor_cores && plan.gpu.capability >= 80 && plan.is_one_wave(tile) &&
            !plan.is_one_of_tiers)
          add_candidates(plan, tile, 4, candidates);
      }
    }
  }
  Tiling best = std::ranges::min(candidates, {}, [&](const Tiling& t) { return cycles(plan, t); });
  if (!plan.is_one_wave(best) && plan.fits_twice(best)) best.resident_blocks = 2;
  return best;
}

}  // namespace

int64_t Tiling::shared_bytes(int element_bytes) const {
  if (by_warpgroups)
    return std::max(int64_t{stages} * (rows + columns) * depth * element_bytes, sums_bytes()) +
           2 * loop::shared_alignment;
  // Whichever way an operand's chunks run, each run of them may be padded by one.
  const int64_t stage = int64_t{rows + columns} * (depth * element_bytes + widest_access) +
                        int64_t{depth} * widest_access + 2 * loop::shared_alignment;
  return std::max(stages * stage, sums_bytes()) + 2 * loop::shared_alignment;
}

int64_t likely(const Dim& count) {
  return std::max(estimate(count, 1), count.is_constant() ? 1 : typical::gemm_extent);
}

std::vector<Tier> choose_tiers(const Gpu& gpu, const GpuGemm& gemm, bool batch_invariant) {
  const Dims sizes{trivet::product(gemm.batch), trivet::product(gemm.m), gemm.n, gemm.k};
  Plan plan{.gpu = gpu,
            .items = likely(sizes[0]),
            .rows = likely(sizes[1]),
            .columns = likely(sizes[2]),
            .depth = likely(sizes[3]),
            .element_bytes = gemm.element_bytes(),
            .on_tensor_cores = gemm.suits_tensor_cores(gpu),
            .is_bounded = constants(sizes).has_value(),
            .has_packed_weights = gemm.is_packed(),
            .has_ragged_rows = gemm.has_ragged_rows()};
  const Dim& rows = sizes[1];
  if (plan.is_bounded || !plan.has_packed_weights || !sizes[0].is_constant())
    return {{rows, best_tiling(plan)}};
  plan.is_one_of_tiers = true;
  plan.keeps_sums_whole = batch_invariant;
  plan.rows = std::max(estimate(rows, 1), rows_of_last_tier);
  const Tiling last = best_tiling(plan);
  if (batch_invariant) plan.by_warpgroups = last.by_warpgroups;
  plan.is_bounded = true;
  std::vector<Tier> tiers;
  for (const int64_t end : tier_ends) {
    if (estimate(rows, 1) > end) continue;
    plan.rows = end;
    tiers.push_back({end, best_tiling(plan)});
    tiers.back().tiling.resident_blocks = last.resident_blocks;
  }
  tiers.push_back({rows, last});
  return tiers;
}

}  // namespace trivet::cuda
