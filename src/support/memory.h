// Aligned memory, and read-only bytes that keep their storage alive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace trivet {

inline constexpr int64_t cache_line = 64;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// Uninitialised heap memory, aligned to a cache line.
std::shared_ptr<std::byte> allocate(size_t bytes);

struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

}  // namespace trivet
