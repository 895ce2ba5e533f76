#include "backend/cpu/backend.h"

#include <algorithm>

#include "backend/cpu/code_generator.h"
#include "backend/cpu/gemm/microkernel.h"
#include "backend/cpu/gemm/templates.h"
#include "backend/cpu/kernels/templates.h"
#include "backend/cpu/passes/chain_windows.h"
#include "backend/cpu/passes/choose_blockings.h"
#include "backend/cpu/passes/choose_pages.h"
#include "backend/cpu/passes/choose_winograd.h"
#include "backend/cpu/passes/conv_costs.h"
#include "backend/cpu/passes/join_groups.h"
#include "backend/cpu/passes/join_rows.h"
#include "backend/cpu/passes/keep_maxima.h"
#include "backend/cpu/passes/keep_weights_narrow.h"
#include "backend/cpu/passes/lower_block_matmuls.h"
#include "backend/cpu/passes/lower_integer_convs.h"
#include "backend/cpu/passes/lower_integer_matmuls.h"
#include "backend/cpu/passes/pad_rows.h"
#include "backend/cpu/passes/pair_matmuls.h"
#include "backend/cpu/passes/pair_products.h"
#include "backend/cpu/passes/skip_zeros.h"
#include "backend/gemm.h"
#include "backend/group_heads.h"
#include "backend/pack_weights.h"
#include "backend/partitions.h"
#include "backend/raise_attention.h"
#include "format/kernel_abi.h"
#include "ir/primitives/attention.h"
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/paired_matmul.h"
#include "platform/cpu.h"
#include "platform/thread_pool.h"
#include "support/log.h"

namespace trivet::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Cpu target) : cpu_(std::move(target)) {}

  const Target& target() const override { return cpu_; }
  int preference() const override { return static_cast<int>(cpu_.features.size()); }
  bool runs_on(Device /*device*/) const override {
    return host_lacks(cpu_.architecture, cpu_.features).empty();
  }
  std::string cache_key() const override {
    return fmt::format("{} {} {} {}", cpu_.llvm_cpu, cpu_.llvm_tuning, cpu_.l2_bytes,
                       cpu_.has_spare_adders);
  }
  bool rounds_activations() const override { return false; }
  std::optional<IntegerGemm> integer_gemm() const override {
    // A little under the limit, most steps of K find a partner for a streak of two.
    const bool has_streaks = integer_microkernel_for(cpu_, true).has_streaks;
    return IntegerGemm{has_streaks ? std::optional<int64_t>(streak_limit - 8) : std::nullopt,
                       [this](const Node& conv) { return plan_conv(conv, cpu_); }};
  }

  std::vector<Pass> passes(const Numerics& numerics) const override {
    return {
        {"group_heads", 2, group_heads},
        {"raise_attention", 1, raise_attention},
        {"lower_integer_matmuls", 2,
         [this](const Graph& g) { return lower_integer_matmuls(g, cpu_); }},
        {"lower_integer_convs", 2, [this](const Graph& g) { return lower_integer_convs(g, cpu_); }},
        {"keep_weights_narrow", 2, keep_weights_narrow},
        {"lower_block_matmuls", 2, lower_block_matmuls},
        {"join_groups", 3, [this](const Graph& g) { return join_groups(g, cpu_); }},
        {"choose_winograd", 3, [this](const Graph& g) { return choose_winograd(g, cpu_); }},
        {"skip_zeros", numerics.batch_invariant ? Pass::never : 3,
         [this](const Graph& g) { return skip_zeros(g, cpu_); }},
        {"pair_products", cpu_.has_spare_adders && numerics.may_lose_infinities ? 3 : Pass::never,
         [this](const Graph& g) { return pair_products(g, cpu_); }},
        // Last, since those above change the weights, or the width that they want.
        {"pack_weights", 2, [this](const Graph& g) { return pack_weights(g, *this); }},
    };
  }
  PanelShape panel_shape(const Node& gemm) const override {
    const Microkernel microkernel = choose_microkernel(cpu_, gemm);
    return {microkernel.nr(), microkernel.type.kr};
  }
  bool takes(const Node& node) const override {
    const bool is_depthwise = node.is(prim::conv) && !is_gemm(node);
    return !has_half_input(node) && (has_packed_weights(node) || is_widening(node) || is_depthwise);
  }

  bool has_gemm_for(const Node& node) const override {
    return find_microkernel(cpu_, node) != nullptr;
  }
  bool attention_can_gather() const override { return true; }
  void fuse_further(const Graph& graph, Materialised& materialised) const override {
    chain_windows(graph, materialised);
    pair_matmuls(graph, materialised);
    keep_maxima(graph, materialised);
    join_rows(graph, cpu_, materialised);
  }
  Arrangements arrange(const Graph& graph, const std::vector<Group>& groups) const override {
    return {pad_rows(graph), choose_blockings(graph, groups, cpu_), choose_pages(graph)};
  }

  EmittedKernel emit(KernelBuilder& b) const override {
    const Values anchors = b.group().nodes_of(Role::Anchor);
    switch (b.group().kind) {
      case GroupKind::Elementwise: return emit_elements(b);
      case GroupKind::Reduction: return {"reduce", emit_reduce(b, cpu_)};
      case GroupKind::Gemm: return {name_of_gemm(anchors[0]), emit_gemm(b, cpu_, anchors)};
      case GroupKind::Attention:
        if (anchors.back()->is(prim::attention)) return {"attention", emit_attention(b, cpu_)};
        return {"attention_chain", emit_matmul_chain(b, cpu_)};
      case GroupKind::Window: return {"window", emit_window(b, cpu_, anchors[0])};
      case GroupKind::Scan: return {"scan", emit_scan_or_scatter(b, cpu_, anchors[0])};
      case GroupKind::Scatter: return {"scatter", emit_scan_or_scatter(b, cpu_, anchors[0])};
      case GroupKind::Sort: return {"sort", emit_sort(b, anchors[0])};
    }
    bug("a group is of no known kind");
  }

  std::vector<std::byte> generate_code(Kernels kernels) const override {
    const CodeGenerator& generator = code_generator();
    std::vector<std::string> objects(kernels.size());
    parallel_for(std::ssize(objects), [&](int64_t i) {
      objects[i] = generator.compile(kernels[i].kernel, cpu_, CodeForm::Object);
      if (debugging(Debug::Code)) debug_print(assembly(kernels[i].kernel));
    });
    const std::string linked = generator.link(objects);
    const std::span bytes = std::as_bytes(std::span(linked));
    return {bytes.begin(), bytes.end()};
  }

  void evict_compiler() const override { code_generator().evict(); }

  std::string_view language() const override { return "llvm"; }
  std::string source(Kernels kernels) const override {
    std::string text;
    for (const GroupKernel& each : kernels)
      text += code_generator().compile(each.kernel, cpu_, CodeForm::LlvmText);
    return text;
  }
  std::string assembly(const loop::Kernel& kernel) const override {
    return code_generator().compile(kernel, cpu_, CodeForm::Assembly);
  }

 private:
  /// A profile tells by it which peak a kernel is held to.
  static std::string name_of_gemm(Value anchor) {
    if (is_integer(anchor->operands[0].dtype()) || rounds_rows(*anchor))
      return std::string(integer_gemm_name);
    const bool is_plain = Gemm(anchor).winograd.empty() && !anchor->is(prim::paired_matmul);
    return is_plain ? "gemm" : "winograd";
  }

  EmittedKernel emit_elements(KernelBuilder& b) const {
    const std::vector<Dims> cuts = find_partitions(b.group());
    if (std::ranges::any_of(cuts, [](const Dims& along) { return along.size() > 2; }))
      return {"partitioned", emit_partitioned(b, cpu_, cuts)};
    return {"elementwise", emit_elementwise(b, cpu_)};
  }

  Cpu cpu_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(Cpu target) {
  return std::make_unique<CpuBackend>(std::move(target));
}

Cpu resolve_target(const std::string& name) {
  if (const std::optional<Cpu> known = find_cpu(name)) return *known;
  require<DeviceError>(name != "cpu", "this CPU has neither SSE4.2 nor NEON");
  if (name.starts_with("cpu:")) {
    const std::string model = name.substr(4);
    const auto features = code_generator().cpu_features(model);
    if (std::optional<Cpu> target = features ? best_cpu(*features) : std::nullopt) {
      target->name = name;
      target->llvm_tuning = model;
      return *target;
    }
  }
  fail<InputError>(
      "unknown target {}: use \"cpu\", \"cpu:sse\", \"cpu:avx2\", \"cpu:avxvnni\", \"cpu:avx512\", "
      "\"cpu:avx512vnni\", \"cpu:neon\", \"cpu:dotprod\", "
      "\"cpu:\" and LLVM's name for a CPU that has SSE4.2 or NEON, or \"cuda\"",
      quote(name));
}

}  // namespace trivet::cpu
