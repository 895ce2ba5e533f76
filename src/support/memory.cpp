#include "support/memory.h"

namespace trivet {

std::shared_ptr<std::byte> allocate(size_t bytes) {
  // Aligned by hand, since glibc's aligned allocation takes several times as long as its plain one.
  size_t space = bytes + cache_line;
  const auto block = std::make_shared_for_overwrite<std::byte[]>(space);
  void* start = block.get();
  return {block, static_cast<std::byte*>(std::align(cache_line, bytes, start, space))};
}

}  // namespace trivet
