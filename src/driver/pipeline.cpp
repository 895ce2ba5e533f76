#include "driver/pipeline.h"

#include <algorithm>
#include <unordered_map>

#include "io/source_files.h"
#include "ir/graph/entries.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/states.h"
#include "ir/graph/text.h"
#include "ir/primitives/attention.h"
#include "ir/primitives/block_matmul.h"
#include "passes/analysis/attention_parts.h"
#include "passes/canonicalize/absorb_scales.h"
#include "passes/canonicalize/choose_layouts.h"
#include "passes/canonicalize/cse.h"
#include "passes/canonicalize/find_quantised_layers.h"
#include "passes/canonicalize/fold_pads.h"
#include "passes/canonicalize/simplify.h"
#include "passes/canonicalize/undo_lowering.h"
#include "passes/optimize/absorb_flattens.h"
#include "passes/optimize/downcast_weights.h"
#include "passes/optimize/fold_batch_norms.h"
#include "passes/optimize/fold_constants.h"
#include "passes/optimize/fuse_horizontally.h"
#include "passes/optimize/hoist_epilogues.h"
#include "passes/optimize/merge_scales.h"
#include "passes/optimize/move_pools.h"
#include "passes/optimize/push_down_slices.h"
#include "passes/optimize/quantise_convs.h"
#include "passes/optimize/tabulate_activations.h"
#include "passes/optimize/unsign_codes.h"
#include "passes/verify.h"
#include "platform/thread_pool.h"
#include "schedule/concat_in_place.h"
#include "schedule/separate_outputs.h"
#include "schedule/update_in_place.h"
#include "support/log.h"

namespace trivet {
namespace {

/// Whether attention may find some of its keys in a state, as a decoder's does.
bool has_cache(const Graph& graph) {
  const auto attends = [](const Node& node) {
    return node.is(prim::attention) || is_matmul_by_head(Value(&node));
  };
  return !graph.origin.states.empty() && std::ranges::any_of(graph.nodes(), attends);
}

/// Its sequences get their neighbours by chance, which must then not show in their answers.
bool is_packed(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return node.is(prim::attention) && node.as<attr::Attention>().ragged;
  });
}

bool is_batch_invariant(const Graph& graph, Precision precision, const Target& target) {
  // A GPU decodes quickly only if its blocks share each sum.
  if (target.architecture == "cuda") return graph.origin.encodes_texts;
  return is_integer(precision) || has_cache(graph) || is_packed(graph);
}

Numerics numerics_of(const Settings& settings, const Backend& backend, const Graph& graph = {}) {
  const Precision precision = settings.precision;
  const bool is_decoder = has_cache(graph);
  const bool has_codes =
      is_integer(precision) || (is_decoder && std::ranges::any_of(graph.nodes(), rounds_rows));
  // Beside a step of int8, the errors of the cheaper functions are nothing.
  Numerics numerics{.fast_math = settings.fast_math || has_codes,
                    .batch_invariant = is_batch_invariant(graph, precision, backend.target()),
                    .rounds_attention = is_integer(precision),
                    .may_lose_infinities = is_packed(graph) && !is_decoder};
  if (precision == Precision::FP16) numerics.half = DType::F16;
  if (precision == Precision::BF16) numerics.half = DType::BF16;
  return numerics;
}

KeptCodes kept_codes(const Settings& settings, const Backend& backend) {
  if (settings.level < 2 || !backend.integer_gemm()) return KeptCodes::None;
  const bool wants_floats =
      settings.precision == Precision::FP32 || settings.precision == Precision::INT8;
  return wants_floats ? KeptCodes::NotOfFloatConvs : KeptCodes::All;
}

Pass finding_quantised_layers(int level, KeptCodes kept) {
  return {"find_quantised_layers", level,
          [=](const Graph& g) { return find_quantised_layers(g, kept); }};
}

std::vector<Pass> canonicalize_passes(KeptCodes kept) {
  return {
      // First, so that the others need not walk an export's shape arithmetic, which is dead by now.
      {"undo_lowering", 0, undo_lowering},
      finding_quantised_layers(0, kept),
      {"absorb_scales", 2, absorb_scales},
      {"choose_layouts", 2, choose_layouts},
      {"simplify", 1, simplify},  // After layouts, so that their transposes cancel.
      {"fold_pads", 2, fold_pads},
      {"cse", 1, cse},  // Before each folding, so that weights stay shared.
  };
}

std::vector<Pass> optimize_passes(const Settings& settings, const Backend& backend,
                                  KeptCodes kept) {
  const bool keeps_codes = kept != KeptCodes::None;
  constexpr int never = Pass::never;
  const Precision precision = settings.precision;
  const std::optional<DType> half = numerics_of(settings, backend).half;
  const auto downcast = [half](const Graph& g) { return downcast_weights(g, half); };
  const std::optional<Quantisation> how = quantisation_for(precision, backend);
  const auto quantise = [how](const Graph& g) { return quantise_layers(g, how.value()); };
  // It also takes out what calibration has noted, where no layer is quantised.
  const auto convs = [how = keeps_codes ? how.value_or(Quantisation()) : Quantisation()](
                         const Graph& g) { return quantise_convs(g, how); };
  return {
      // Before fold_constants would upcast 16-bit weights, or fold_batch_norms would scale them.
      {"downcast_weights", precision == Precision::FP32 ? never : 0, downcast},
      {"push_down_slices", 2, push_down_slices},  // After CSE, which shows all users of a value.
      finding_quantised_layers(keeps_codes ? 2 : never, kept),  // Past those slices.
      {"cse", 2, cse},
      {"fold_constants", 1, fold_constants},
      {"downcast_weights", half ? 1 : never, downcast},  // For dequantised weights.
      {"unsign_codes", keeps_codes ? 2 : never, unsign_codes},
      {"hoist_epilogues", 2, hoist_epilogues},  // So that a scale meets the weights.
      {"fold_batch_norms", 2, fold_batch_norms},
      {"move_pools", 3, move_pools},
      {"cse", 2, cse},
      {"absorb_flattens", 2, absorb_flattens},
      {"fold_constants", 2, fold_constants},
      {"quantise_convs", precision == Precision::INT8 ? 0 : never, convs},
      {"quantise_layers", how ? 0 : never, quantise},  // When the weights are final.
      {"tabulate_activations", keeps_codes ? 2 : never, tabulate_activations},
      {"merge_scales", keeps_codes ? 2 : never, merge_scales},
      {"cse", keeps_codes ? 2 : never, cse},
      {"fuse_horizontally", 2, fuse_horizontally},  // Last, when the biases are constants.
  };
}

/// Runs `pass` on the graph and on each region in it, and removes the nodes that it leaves dead.
Graph apply_everywhere(const Graph& graph, const Pass& pass) {
  return rewrite(pass.run(graph), [&](Graph& out, const Node& node, const Values& operands) {
    if (node.regions.empty()) return Value();
    Regions regions;
    for (const auto& region : node.regions)
      regions.push_back(std::make_shared<Graph>(apply_everywhere(*region, pass)));
    return out.add(*node.primitive, operands, node.attributes, regions);
  });
}

void run(Graph& graph, const std::vector<Pass>& passes, int level) {
  for (const Pass& pass : passes) {
    if (level < pass.level) continue;
    const StageTimer timer(pass.name);
    graph = apply_everywhere(graph, pass);
    if (debugging(Debug::IR)) debug_print(to_text(graph));
  }
}

/// Numbers the groups so that those of equal structure are alike, and collects one of each.
void number_kernels(Schedule& schedule, std::unordered_map<std::string, size_t>& numbers,
                    std::vector<PlacedGroup>& distinct) {
  for (const Group& group : schedule.groups) {
    PlacedGroup placed = schedule.layout.of(group);
    const auto [found, is_new] = numbers.emplace(signature(placed), distinct.size());
    if (is_new) distinct.push_back(std::move(placed));
    schedule.kernel_of.push_back(found->second);
  }
  for (auto& [id, regions] : schedule.regions) {
    for (Schedule& region : regions) number_kernels(region, numbers, distinct);
  }
}

void write_kernels(Scheduled& scheduled, const Backend& backend, const Numerics& numerics) {
  const StageTimer timer("kernels");
  std::unordered_map<std::string, size_t> numbers;
  std::vector<PlacedGroup> distinct;
  number_kernels(scheduled, numbers, distinct);
  scheduled.kernels.resize(distinct.size());
  parallel_for(std::ssize(distinct), [&](int64_t i) {
    scheduled.kernels[i] = write_kernel(distinct[i], backend, numerics);
    scheduled.kernels[i].kernel.name += fmt::format("_{}", i);
  });
  for (size_t i = 0; i < distinct.size() && debugging(Debug::Kernels); ++i) {
    const loop::Kernel& kernel = scheduled.kernels[i].kernel;
    const Group& group = distinct[i].group;
    debug_print(fmt::format("{:<16} {:<28} {} tasks, for {}", kernel.name, group.result.type(),
                            kernel.tasks, group.result->source));
    if (debugging(Debug::IR)) debug_print(to_text(group) + to_text(kernel));
  }
}

Scheduled schedule_and_write(Graph graph, const Backend& backend, const Settings& settings) {
  if (!graph.origin.states.empty()) graph = update_in_place(graph);
  run(graph, {{"concat_in_place", 2, concat_in_place}}, settings.level);
  Schedule made = [&] {
    const StageTimer timer("fuse and place");
    return schedule(graph, backend, settings.level >= 1);
  }();
  verify_scheduled(graph, made);
  Scheduled scheduled{std::move(made), std::move(graph)};
  write_kernels(scheduled, backend, numerics_of(settings, backend, scheduled.graph));
  return scheduled;
}

}  // namespace

StageTimer::~StageTimer() {
  if (!debugging(Debug::Passes)) return;
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start_;
  debug_print(fmt::format("{:<20} {:8.1f} ms", name_, time.count()));
}

std::optional<Quantisation> quantisation_for(Precision precision, const Backend& backend) {
  const std::optional<IntegerGemm> gemm = backend.integer_gemm();
  if (!gemm || !is_integer(precision)) return std::nullopt;
  if (precision == Precision::INT4) return Quantisation{.bits = 4, .after_reading = make_trimmer()};
  return Quantisation{.pair_limit = gemm->pair_limit,
                      .plan_conv = gemm->plan_conv,
                      .after_reading = make_trimmer()};
}

Graph optimize(Graph graph, const Backend& backend, const Settings& settings) {
  const int level = settings.level;
  require<InputError>(level >= 0 && level <= 3, "opt_level is {}, and must be 0, 1, 2 or 3", level);
  const KeptCodes kept = kept_codes(settings, backend);
  run(graph, canonicalize_passes(kept), level);
  verify_canonical(graph);
  run(graph, optimize_passes(settings, backend, kept), level);
  verify_optimized(graph, level);
  return graph;
}

Graph run_graph_passes(Graph graph, const Backend& backend, const Settings& settings) {
  graph = optimize(std::move(graph), backend, settings);
  run(graph, backend.passes(numerics_of(settings, backend, graph)), settings.level);
  verify_lowered(graph, backend, settings.level);
  return graph;
}

Scheduled run_pipeline(Graph graph, const Backend& backend, const Settings& settings) {
  return std::move(run_pipelines(first_entry(std::move(graph)), backend, settings).front());
}

std::vector<Scheduled> run_pipelines(Graph graph, const Backend& backend,
                                     const Settings& settings) {
  settle_states(graph);
  graph = run_graph_passes(std::move(graph), backend, settings);
  std::vector<Scheduled> entries;
  const bool is_whole = graph.origin.entries.empty();
  for (const std::string& entry : entry_names(graph)) {
    // Only the model's outputs need buffers of their own. A region's may share one.
    Graph own = is_whole ? separate_outputs(graph) : separate_outputs(select_entry(graph, entry));
    entries.push_back(schedule_and_write(std::move(own), backend, settings));
    entries.back().entry = entry;
  }
  return entries;
}

}  // namespace trivet
