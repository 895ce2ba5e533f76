#pragma once

#include "format/artifact.h"

namespace trivet {

/// One artifact with the variants of all these, which hold one each, in their order. Equal weights
/// are stored once.
SharedBytes merge_artifacts(const std::vector<SharedBytes>& artifacts);

}  // namespace trivet
