#include "format/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "platform/thread_pool.h"

namespace trivet {

uint64_t checksum(std::span<const std::byte> bytes) {
  constexpr size_t block = size_t{4} << 20;
  std::vector<uint64_t> hashes((bytes.size() + block - 1) / block);
  parallel_for(std::ssize(hashes), [&](int64_t i) {
    const std::span rest = bytes.subspan(i * block);
    hashes[i] = XXH3_64bits(rest.data(), std::min(rest.size(), block));
  });
  return XXH3_64bits(hashes.data(), hashes.size() * sizeof(uint64_t));
}

}  // namespace trivet
