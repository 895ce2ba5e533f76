// Picking the variant to run, of an artifact for several targets.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "format/artifact.h"

namespace trivet {

/// The first device of those that code for this architecture runs on.
Device default_device(std::string_view architecture);

/// The first variant that `runs` on this machine, of those for `device` if one is named. If none
/// runs, it is the last for that device, so that the model can still be inspected and saved.
/// `runs` is given a variant's position, and the device to try it on.
size_t pick_variant(const std::vector<Variant>& variants, const std::string& device,
                    const std::function<bool(size_t, Device)>& runs);

}  // namespace trivet
