#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace trivet {

/// XXH3 of the XXH3s of 4 MiB blocks, so that all threads can help with the weights.
uint64_t checksum(std::span<const std::byte> bytes);

}  // namespace trivet
