// The one debug dial, TRIVET_DEBUG. The library prints nothing unless it is set.
#pragma once

#include <cstdint>
#include <string_view>

namespace trivet {

/// Each level includes those before it.
enum class Debug : uint8_t { Passes = 1, Kernels, IR, Code };

bool debugging(Debug level);

/// Writes a line to standard error.
void debug_print(std::string_view text);

}  // namespace trivet
