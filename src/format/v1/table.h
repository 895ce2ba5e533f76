// The table of format 1, which had one entry point, and three sections for each variant.
#pragma once

#include "format/records.h"

namespace trivet::wire::v1 {

inline constexpr uint32_t version = 1;

/// Reads it as today's table. Throws ModelError.
Table read_table(std::span<const std::byte> section);

}  // namespace trivet::wire::v1
