#include "driver/resolve_target.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "backend/cpu/code_generator.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/requirements.h"
#include "runtime/exec/device_runtime.h"
#include "runtime/exec/variants.h"

namespace trivet {
namespace {

Target named_gpu(const std::string& name) {
  constexpr std::string_view prefix = "cuda:sm_";
  int capability = 0;
  if (name.starts_with(prefix))
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), capability);
  Target target = gpu_target(capability);
  require<InputError>(target.name == name && capability >= oldest_gpu,
                      "unknown target {}: use \"cuda\" for this machine's GPU, or such as "
                      "\"cuda:sm_90\", from sm_{} up",
                      quote(name), oldest_gpu);
  return target;
}

Target present_gpu(const std::string& device) try {
  const runtime::GpuTraits gpu =
      runtime::gpu_traits(parse_device(device.empty() ? "cuda" : device));
  require<DeviceError>(gpu.capability >= oldest_gpu,
                       "the GPU is sm_{}, and the oldest that will do is sm_{}", gpu.capability,
                       oldest_gpu);
  Target target = gpu_target(gpu.capability);
  // The GPUs of one architecture differ: an L4 has 58 multiprocessors, and an L40S 142.
  target.gpu = Gpu{gpu.capability, gpu.multiprocessors, gpu.shared_bytes};
  return target;
} catch (const DeviceError& error) {
  fail<DeviceError>("{}. To compile for another machine, name its GPU: target \"cuda:sm_90\"",
                    error.what());
}

Target named_target(const std::string& name, const std::string& device) {
  if (name == "cuda") return present_gpu(device);
  if (name.starts_with("cuda")) return named_gpu(name);
  return cpu::resolve_target(name);
}

/// `load` takes the first that runs, so GPUs go before CPUs, and the more capable before the rest.
std::pair<int, size_t> merit(const Target& target) {
  return {target.gpu ? target.gpu->capability : 0, target.features.size()};
}

}  // namespace

std::vector<Target> resolve_targets(const CompileOptions& options) {
  std::vector<Target> targets;
  std::istringstream names(options.target + ',');
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    const Target target = named_target(name, options.device);
    if (std::ranges::find(targets, target.features, &Target::features) != targets.end()) continue;
    targets.insert(std::ranges::upper_bound(targets, merit(target), std::greater(), merit), target);
  }
  require<InputError>(targets.size() <= max_targets, "{} targets are over the limit of {}",
                      targets.size(), max_targets);
  return targets;
}

Target resolve_target(const CompileOptions& options) {
  const std::vector<Target> targets = resolve_targets(options);
  std::vector<Variant> variants;
  variants.reserve(targets.size());
  for (const Target& it : targets) variants.push_back({it.name, it.architecture, it.features});
  const auto most_needs = [&](size_t i, Device on) {
    return on.is_host() ? runtime::cpu_runtime.can_run(on, variants[i], {})
                        : gpu_can_run(on, variants[i], {targets[i].gpu->shared_bytes});
  };
  return targets[pick_variant(variants, options.device, most_needs)];
}

}  // namespace trivet
