#include "digests.h"

#define XXH_INLINE_ALL
#define XXH_PREFETCH_DIST 2048  // Weights come from memory, and not from a cache.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>
#include <xxhash.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "platform/thread_pool.h"

namespace trivet::python {
namespace {

/// Small enough to share one layer's weights among threads.
constexpr size_t block_bytes = 1 << 18;

/// A hash of every byte of each stretch of memory, which is given by its address and its length.
std::vector<uint64_t> digests(const std::vector<std::pair<uintptr_t, size_t>>& stretches) {
  std::vector<std::span<const char>> blocks;
  std::vector<size_t> starts{0};
  size_t total = 0;
  for (const auto& [address, length] : stretches) {
    for (size_t at = 0; at < length; at += block_bytes)
      blocks.emplace_back(std::bit_cast<const char*>(address + at),
                          std::min(block_bytes, length - at));
    starts.push_back(blocks.size());
    total += length;
  }
  std::vector<uint64_t> hashes(blocks.size());
  const auto hash = [&](int64_t i) { hashes[i] = XXH3_64bits(blocks[i].data(), blocks[i].size()); };
  if (total > block_bytes) {
    parallel_for(std::ssize(blocks), hash);
  } else {  // Waking a thread would take longer.
    for (int64_t i = 0; i < std::ssize(blocks); ++i) hash(i);
  }
  std::vector<uint64_t> result(stretches.size());
  for (size_t i = 0; i < result.size(); ++i)
    result[i] =
        XXH3_64bits(hashes.data() + starts[i], (starts[i + 1] - starts[i]) * sizeof(uint64_t));
  return result;
}

}  // namespace

void bind_digests(nb::module_& module) {
  module.def("digests", &digests, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace trivet::python
