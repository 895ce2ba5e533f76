// Building kernels for the host.
#pragma once

#include <string>
#include <vector>

#include "emulator/machine.h"

namespace trivet::emulator {

struct Kernel {
  std::string source;
  std::string name;
  int capability;
  Entry entry = nullptr;  ///< Null until it is built.
};

/// Most of a small kernel's build is the start of the compiler, so many are built at once.
bool can_share_build(const Kernel& a, const Kernel& b);
void build(const std::vector<Kernel*>& kernels);

}  // namespace trivet::emulator
