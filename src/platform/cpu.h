// What this machine's processor can do. The compiler asks it for "cpu", and the runtime before it
// runs an artifact.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trivet {

/// "x86_64" or "aarch64".
std::string host_architecture();

/// Such as "AMD EPYC 7R32 (x86_64)". On AArch64, only the system knows more than the architecture.
std::string host_name();

/// Those of the features that a target may need which this CPU has, under LLVM's names.
const std::vector<std::string>& host_features();

/// What code needs that this CPU lacks: its architecture, or some of its features.
std::vector<std::string> host_lacks(const std::string& architecture,
                                    std::vector<std::string> features);

/// Of one of its caches of level 2 or 3, or 0 if the system does not say.
int64_t host_cache_bytes(int level);

}  // namespace trivet
