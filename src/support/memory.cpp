#include "support/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace trivet {

std::shared_ptr<std::byte> allocate(size_t bytes) {
  // Aligned by hand, since glibc's aligned allocation takes several times as long as its plain one.
  size_t space = bytes + cache_line;
  const auto block = std::make_shared_for_overwrite<std::byte[]>(space);
  void* start = block.get();
  return {block, static_cast<std::byte*>(std::align(cache_line, bytes, start, space))};
}

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  constexpr size_t huge_page = size_t{2} << 20;
  const bool huge = bytes >= huge_page;
  const size_t mapped = std::max<size_t>(bytes, 1) + (huge ? huge_page : 0);
  void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) throw std::bad_alloc();
  void* start = base;
  if (huge) {
    size_t space = mapped;
    std::align(huge_page, bytes, start, space);
    madvise(start, bytes, MADV_HUGEPAGE);  // Only a request: small pages work too.
  }
  return {static_cast<std::byte*>(start), [base, mapped](std::byte*) { munmap(base, mapped); }};
}

SharedBytes copy_to_pages(std::span<const std::byte> bytes) {
  const std::shared_ptr<std::byte> copy = allocate_pages(bytes.size());
  std::ranges::copy(bytes, copy.get());
  return {{copy.get(), bytes.size()}, copy};
}

}  // namespace trivet
