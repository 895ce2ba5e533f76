#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace trivet {

/// What code is compiled for: any processor of an architecture that has a set of features. An
/// artifact records just this. cpu.h and gpu.h add what a back end tunes for.
struct Target {
  std::string name;                   ///< Such as "cpu:avx2".
  std::string architecture;           ///< "x86_64", "aarch64" or "cuda".
  std::vector<std::string> features;  ///< Under LLVM's names, or such as "sm_90".

  bool has(std::string_view feature) const { return std::ranges::count(features, feature) > 0; }
};

}  // namespace trivet
