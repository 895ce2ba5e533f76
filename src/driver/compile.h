#pragma once

#include "driver/pipeline.h"
#include "support/memory.h"

namespace trivet {

/// Generates the machine code, and lays it out with the program and the weights as an artifact.
SharedBytes make_artifact(const Lowered& lowered, const Target& target);

}  // namespace trivet
