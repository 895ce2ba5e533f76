#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// `log_sum_exp` of each element and all before it along `axis`. A symbolic length needs the VM.
Value log_cum_sum_exp(Value x, int64_t axis);

}  // namespace trivet::ops
