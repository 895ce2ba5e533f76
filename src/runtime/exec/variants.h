// An artifact for several targets: making one of many, and picking the variant to run.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "format/artifact.h"
#include "runtime/cuda/requirements.h"

namespace trivet {

/// One artifact with the variants of all these, which hold one each, in their order. Equal weights
/// are stored once.
SharedBytes merge_artifacts(const std::vector<SharedBytes>& artifacts);

/// The first variant that runs on this machine, of those for `device` if one is named. If none
/// runs, it is the last for that device, so that the model can still be inspected and saved.
/// `needs_of` is given the position of a variant for a GPU.
size_t pick_variant(const std::vector<Variant>& variants, const std::string& device,
                    const std::function<GpuNeeds(size_t)>& needs_of);

/// Throws DeviceError, with this CPU's name and what each variant needs that it lacks.
[[noreturn]] void refuse_cpu(const std::vector<Variant>& variants);

/// What `variant` needs that this CPU lacks: its architecture, or some of its features.
std::vector<std::string> missing_features(const Variant& variant);

inline bool is_for_gpu(const Variant& variant) {
  return variant.architecture == cuda::architecture;
}

}  // namespace trivet
