#include "passes/analysis/overflows.h"

#include <algorithm>
#include <cmath>

namespace trivet {

bool overflows(const Constant& constant, DType half) {
  // Each lies halfway from the largest number to the power of two above it.
  const float limit = half == DType::F16 ? 0x1.ffep15F : 0x1.ffp127F;
  const Tensor elements = constant.load();
  return std::ranges::any_of(elements.values<float>(),
                             [&](float x) { return std::abs(x) >= limit && std::isfinite(x); });
}

}  // namespace trivet
