#include "driver/pipeline.h"

#include <unordered_map>

#include "backend/cpu/lower.h"
#include "backend/cuda/lower.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/text.h"
#include "ir/graph/verify.h"
#include "passes/passes.h"
#include "platform/thread_pool.h"
#include "schedule/concat_in_place.h"
#include "schedule/fuse.h"
#include "support/log.h"

namespace trivet {
namespace {

/// Runs `pass` on the graph and on each region in it, and removes the nodes that it leaves dead.
Graph apply_everywhere(const Graph& graph, const std::function<Graph(const Graph&)>& pass) {
  Graph result = rewrite(pass(graph), [&](Graph& out, const Node& node, const Values& operands) {
    if (node.regions.empty()) return Value();
    Regions regions;
    for (const auto& region : node.regions) {
      regions.push_back(std::make_shared<Graph>(apply_everywhere(*region, pass)));
    }
    return out.add(*node.primitive, operands, node.attributes, regions);
  });
  verify(result);
  return result;
}

std::optional<DType> half_type(Precision precision) {
  if (precision == Precision::FP16) return DType::F16;
  return precision == Precision::BF16 ? std::optional(DType::BF16) : std::nullopt;
}

Schedule schedule(const Graph& graph, const Target& target, bool fusing) {
  Schedule made{fuse(graph, target, fusing)};
  made.layout = place(graph, made.groups, target);
  for (const Node& node : graph.nodes()) {
    for (const auto& region : node.regions)
      made.regions[node.id].push_back(schedule(*region, target, fusing));
  }
  return made;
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

void write_kernels(Lowered& lowered, const Target& target, bool fast_math) {
  const StageTimer timer("kernels");
  std::unordered_map<std::string, size_t> numbers;
  std::vector<PlacedGroup> distinct;
  number_kernels(lowered, numbers, distinct);
  lowered.kernels.resize(distinct.size());
  parallel_for(std::ssize(distinct), [&](int64_t i) {
    lowered.kernels[i] = target.gpu ? cuda::lower(distinct[i], *target.gpu, fast_math)
                                    : cpu::lower(distinct[i], target, fast_math);
    lowered.kernels[i].kernel.name += fmt::format("_{}", i);
  });
  for (size_t i = 0; i < distinct.size() && debugging(Debug::Kernels); ++i) {
    const loop::Kernel& kernel = lowered.kernels[i].kernel;
    const Group& group = distinct[i].group;
    debug_print(fmt::format("{:<14} {:<28} {} tasks, for {}", kernel.name, group.result.type(),
                            kernel.tasks, group.result->source));
    if (debugging(Debug::IR)) debug_print(to_text(group) + to_text(kernel));
  }
}

}  // namespace

StageTimer::~StageTimer() {
  if (!debugging(Debug::Passes)) return;
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start_;
  debug_print(fmt::format("{:<18} {:8.1f} ms", name_, time.count()));
}

Graph optimise(Graph graph, const Target& target, const Settings& settings) {
  const int level = settings.level;
  require<InputError>(level >= 0 && level <= 3, "opt_level is {}, and must be 0, 1, 2 or 3", level);
  const auto run = [&](int from_level, std::string_view name, const auto& pass) {
    if (level < from_level) return;
    const StageTimer timer(name);
    graph = apply_everywhere(graph, pass);
    if (debugging(Debug::IR)) debug_print(to_text(graph));
  };
  const std::optional<DType> half = half_type(settings.precision);
  const auto narrow = [&](const Graph& g) { return downcast_weights(g, half); };
  // First, since an export's shape arithmetic is most of its nodes, and is all dead by now.
  run(0, "remove_dead_nodes", remove_dead_nodes);
  run(2, "choose_layouts", choose_layouts);
  run(1, "simplify", simplify);  // After layouts, so that their transposes cancel.
  run(2, "fold_pads", fold_pads);
  run(1, "cse",
      cse);  // Before each folding, so that weights stay shared.
  // Before folding upcasts the model's own, and before any scale is folded into them.
  if (settings.precision != Precision::FP32) run(0, "downcast_weights", narrow);
  run(2, "push_down_slices",
      push_down_slices);  // After merging, which shows all the users of a value.
  run(2, "cse", cse);
  run(1, "fold_constants", fold_constants);
  if (half) run(1, "downcast_weights", narrow);  // Those that folding made, as by dequantising.
  run(2, "hoist_epilogues", hoist_epilogues);    // So that a scale meets the weights.
  run(2, "fold_batch_norms", fold_batch_norms);  // Before packing, while a column is still an axis.
  run(3, "move_pools", move_pools);
  if (!target.gpu) {
    run(3, "join_groups", [&](const Graph& g) { return join_groups(g, target); });
    run(3, "choose_winograd", [&](const Graph& g) { return choose_winograd(g, target); });
    run(3, "skip_zeros", [&](const Graph& g) { return skip_zeros(g, target); });
  }
  run(2, "pack_weights", [&](const Graph& g) { return pack_weights(g, target); });
  run(2, "cse", cse);
  run(2, "absorb_flattens", absorb_flattens);
  run(2, "fold_constants", fold_constants);
  run(2, "fuse_horizontally", fuse_horizontally);
  // After all merging, which would share the casts that each user is meant to have to itself.
  if (target.gpu)
    run(0, "downcast_activations", [&](const Graph& g) { return downcast_activations(g, half); });
  graph = separate_outputs(graph);  // Not in regions, whose results can share memory.
  run(0, "concat_in_place", [&](const Graph& g) { return concat_in_place(g, level >= 2); });
  return graph;
}

Lowered lower(Graph graph, const Target& target, const Settings& settings) {
  graph = optimise(std::move(graph), target, settings);
  Schedule scheduled = [&] {
    const StageTimer timer("fuse and place");
    return schedule(graph, target, settings.level >= 1);
  }();
  Lowered lowered{std::move(scheduled), std::move(graph)};
  write_kernels(lowered, target, settings.fast_math);
  return lowered;
}

}  // namespace trivet
