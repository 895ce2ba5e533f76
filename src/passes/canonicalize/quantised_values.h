// What can be said of a quantised value in terms of its codes and its parameters.
#pragma once

#include <optional>

#include "ir/primitives/quantised.h"

namespace trivet {

/// `code - zero`, as elementwise work in `type`.
Value centred(const Quantised& x, DType type);
/// The same, times any scale.
Value written_out(const Quantised& x, DType type);

/// What `view` shows of `x`, if that can be said of its codes.
std::optional<Quantised> viewed(const Quantised& x, const Node& view);

}  // namespace trivet
