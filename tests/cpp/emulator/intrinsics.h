#pragma once

#include "emulator/machine.h"

namespace trivet::emulator {

/// A machine whose functions act on the current Block.
Machine intrinsics();

}  // namespace trivet::emulator
