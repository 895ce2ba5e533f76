// The executor that takes any program: it interprets it on every run, allocating as it goes.
#pragma once

#include <vector>

#include "runtime/exec/run.h"

namespace trivet::runtime {

std::vector<Tensor> run_on_vm(Run& run);

}  // namespace trivet::runtime
