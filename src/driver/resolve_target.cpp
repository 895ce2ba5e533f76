#include "driver/resolve_target.h"

#include <charconv>

#include "backend/cpu/code_generator.h"
#include "runtime/cuda/card.h"

namespace trivet {
namespace {

Target named_gpu(const std::string& name) {
  constexpr std::string_view prefix = "cuda:sm_";
  int capability = 0;
  if (name.starts_with(prefix))
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), capability);
  Target target = gpu_target(capability);
  require<InputError>(target.name == name && capability >= oldest_gpu,
                      "unknown target {}: use \"cuda\" for this machine's card, or such as "
                      "\"cuda:sm_90\", from sm_{} up",
                      quote(name), oldest_gpu);
  return target;
}

Target present_gpu(const std::string& device) try {
  const int capability =
      runtime::compute_capability(parse_device(device.empty() ? "cuda" : device));
  require<DeviceError>(capability >= oldest_gpu,
                       "the card is sm_{}, and the oldest that will do is sm_{}", capability,
                       oldest_gpu);
  return gpu_target(capability);
} catch (const DeviceError& error) {
  fail<DeviceError>("{}. To compile for another machine, name its card: target \"cuda:sm_90\"",
                    error.what());
}

}  // namespace

Target resolve_target(const CompileOptions& options) {
  if (options.target == "cuda") return present_gpu(options.device);
  if (options.target.starts_with("cuda")) return named_gpu(options.target);
  return cpu::resolve_target(options.target);
}

}  // namespace trivet
