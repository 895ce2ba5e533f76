#include "backend/cuda/backend.h"

#include <charconv>

#include "backend/cuda/codegen/intrinsics.h"
#include "backend/cuda/codegen/nvrtc.h"
#include "backend/cuda/codegen/source.h"
#include "backend/cuda/downcast_activations.h"
#include "backend/cuda/gemm/templates.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/pad_channels.h"
#include "backend/group_heads.h"
#include "backend/pack_weights.h"
#include "backend/raise_attention.h"
#include "ir/primitives/attention.h"
#include "ir/primitives/primitives.h"
#include "platform/thread_pool.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/requirements.h"

namespace trivet::cuda {
namespace {

/// Biases and scales are read late, and would each cost a trip to the GPU's memory then.
void prefetch_small_constants(KernelBuilder& b) {
  constexpr int64_t most_bytes = 16 << 10;
  const Group& group = b.group();
  for (size_t i = 0; i < group.inputs.size(); ++i) {
    const Value x = group.inputs[i];
    if (!x->is(prim::constant)) continue;
    const int64_t bytes = x->constant.bytes();
    if (bytes > most_bytes) continue;
    const Location start = *b.locate(group.body.inputs()[i].value, Dims(x.rank(), 0));
    prefetch_together(b, b.offset(start.buffer, start.address), bytes);
  }
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Gpu target) : gpu_(std::move(target)) {}

  const Target& target() const override { return gpu_; }
  /// That of the oldest is above any CPU's.
  int preference() const override { return gpu_.capability; }
  bool runs_on(Device device) const override {
    return gpu_can_run(device, {gpu_.name, gpu_.architecture, gpu_.features}, {gpu_.shared_bytes});
  }
  std::string cache_key() const override {
    return fmt::format("{} {} {}", gpu_.multiprocessors, gpu_.shared_bytes, nvrtc_version(gpu_));
  }
  bool rounds_activations() const override { return true; }

  std::vector<Pass> passes(const Numerics& numerics) const override {
    return {
        {"group_heads", 2, group_heads},
        {"raise_attention", 1, raise_attention},
        {"pad_channels", 2, pad_channels},
        {"pack_weights", 2, [this](const Graph& g) { return pack_weights(g, *this); }},
        // No CSE may follow. It would share the casts that each user is meant to have to itself.
        {"downcast_activations", 0,
         [half = numerics.half](const Graph& g) { return downcast_activations(g, half); }},
    };
  }
  /// Each eight rows of such a panel are one of the 8x8 matrices that ldmatrix takes as a fragment.
  PanelShape panel_shape(const Node& /*gemm*/) const override { return {8}; }
  bool takes(const Node& node) const override {
    const auto* conv = node.attributes.find<attr::Conv>();
    return conv == nullptr || (!conv->winograd && !conv->joined);
  }

  bool has_gemm_for(const Node& node) const override {
    return is_gemm(node) && node.definition->type.dtype == DType::F32;
  }
  /// A thread ends at a bad index, and then its warp could not multiply by the values.
  bool attention_can_gather() const override { return false; }

  EmittedKernel emit(KernelBuilder& b) const override {
    b.times_ratio = times_ratio;
    prefetch_small_constants(b);
    const GroupKind kind = b.group().kind;
    if (kind != GroupKind::Gemm && kind != GroupKind::Attention) {
      // The others have nothing to do before their inputs are ready.
      admit_next_kernel(b);
      await_earlier_kernels(b);
    }
    const Values anchors = b.group().nodes_of(Role::Anchor);
    switch (kind) {
      case GroupKind::Elementwise: return {"elementwise", emit_elementwise(b)};
      case GroupKind::Reduction: return {"reduce", emit_reduce(b, gpu_)};
      case GroupKind::Gemm: return {"gemm", emit_gemm(b, gpu_, anchors[0])};
      case GroupKind::Attention:
        if (anchors.back()->is(prim::attention)) return {"attention", emit_attention(b, gpu_)};
        return {"attention_chain", emit_matmul_chain(b, gpu_)};
      case GroupKind::Window: return {"window", emit_window(b, anchors[0])};
      case GroupKind::Scan: return {"scan", emit_scan(b, anchors[0])};
      case GroupKind::Scatter: return {"scatter", emit_scatter(b, anchors[0])};
      case GroupKind::Sort: return {"sort", emit_sort(b, anchors[0])};
    }
    bug("a group is of no known kind");
  }

  std::vector<std::byte> generate_code(Kernels kernels) const override {
    Code code(kernels.size());
    parallel_for(std::ssize(code), [&](int64_t i) { code[i] = compile(kernels[i].kernel, gpu_); });
    return encode_cuda_code(code);
  }

  std::string_view language() const override { return "cuda"; }
  std::string source(Kernels kernels) const override {
    std::string text(prelude());
    for (const GroupKernel& each : kernels) text += source_of(each.kernel);
    return text;
  }
  std::string assembly(const loop::Kernel& kernel) const override {
    return compile(kernel, gpu_).ptx;
  }

 private:
  Gpu gpu_;
};

Gpu named_gpu(const std::string& name) {
  constexpr std::string_view prefix = "cuda:sm_";
  int capability = 0;
  if (name.starts_with(prefix))
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), capability);
  Gpu target = usual_gpu(capability);
  require<InputError>(target.name == name && capability >= oldest_gpu,
                      "unknown target {}: use \"cuda\" for this machine's GPU, or such as "
                      "\"cuda:sm_90\", from sm_{} up",
                      quote(name), oldest_gpu);
  return target;
}

Gpu present_gpu(const std::string& device) try {
  const runtime::GpuTraits gpu =
      runtime::gpu_traits(parse_device(device.empty() ? "cuda" : device));
  require<DeviceError>(gpu.capability >= oldest_gpu,
                       "the GPU is sm_{}, and the oldest that will do is sm_{}", gpu.capability,
                       oldest_gpu);
  Gpu target = usual_gpu(gpu.capability);
  // The GPUs of one architecture differ: an L4 has 58 multiprocessors, and an L40S 142.
  target.multiprocessors = gpu.multiprocessors;
  target.shared_bytes = gpu.shared_bytes;
  return target;
} catch (const DeviceError& error) {
  fail<DeviceError>("{}. To compile for another machine, name its GPU: target \"cuda:sm_90\"",
                    error.what());
}

}  // namespace

std::unique_ptr<Backend> make_backend(Gpu target) {
  return std::make_unique<CudaBackend>(std::move(target));
}

Gpu resolve_target(const std::string& name, const std::string& device) {
  return name == "cuda" ? present_gpu(device) : named_gpu(name);
}

}  // namespace trivet::cuda
