#include "runtime/exec/variants.h"

#include <algorithm>

#include "support/error.h"

namespace trivet {

Device default_device(std::string_view architecture) {
  return architecture == cuda::architecture ? Device{0} : Device{};
}

size_t pick_variant(const std::vector<Variant>& variants, const std::string& device,
                    const std::function<bool(size_t, Device)>& runs) {
  const Device named = parse_device(device.empty() ? "cpu" : device);
  const auto device_for = [&](size_t i) {
    return device.empty() ? default_device(variants[i].architecture) : named;
  };
  std::vector<size_t> candidates;
  for (size_t i = 0; i < variants.size(); ++i) {
    if (device_for(i).is_host() == default_device(variants[i].architecture).is_host())
      candidates.push_back(i);
  }
  require<InputError>(
      !candidates.empty(),
      "the device is {}, but the model's target is {}: compile it for the target {}", quote(device),
      quote(variants.front().target), quote(named.is_host() ? "cpu" : "cuda"));
  // Asking a GPU starts CUDA, which a process cannot fork after. So only a choice may ask.
  if (candidates.size() == 1) return candidates.front();
  const auto found =
      std::ranges::find_if(candidates, [&](size_t i) { return runs(i, device_for(i)); });
  return found != candidates.end() ? *found : candidates.back();
}

}  // namespace trivet
