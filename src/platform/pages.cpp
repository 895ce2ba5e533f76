#include "platform/pages.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace trivet {
namespace {

std::byte* map_zeros(size_t bytes, int sharing) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(start);
}

struct Unmap {
  size_t bytes;
  void operator()(std::byte* start) const {
    if (bytes > 0) munmap(start, bytes);
  }
};

std::shared_ptr<std::byte> own_zeros(size_t bytes, int sharing) {
  return {map_zeros(bytes, sharing), Unmap{bytes}};
}

}  // namespace

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  constexpr size_t huge_page = size_t{2} << 20;
  if (bytes < huge_page) return own_zeros(std::max<size_t>(bytes, 1), MAP_PRIVATE);
  size_t space = bytes + huge_page;
  std::shared_ptr<std::byte> mapping = own_zeros(space, MAP_PRIVATE);
  void* start = mapping.get();
  auto* aligned = static_cast<std::byte*>(std::align(huge_page, bytes, start, space));
  request_huge_pages({aligned, bytes});
  return {mapping, aligned};
}

void extend_pages(std::shared_ptr<std::byte>& pages, size_t bytes) {
  if (!pages) {
    pages = own_zeros(bytes, MAP_PRIVATE | MAP_NORESERVE);
    madvise(pages.get(), bytes, MADV_NOHUGEPAGE);
    return;
  }
  size_t& old_bytes = std::get_deleter<Unmap>(pages)->bytes;
  void* start = mremap(pages.get(), old_bytes, bytes, MREMAP_MAYMOVE);
  if (start == MAP_FAILED) throw std::bad_alloc();
  old_bytes = 0;
  pages = {static_cast<std::byte*>(start), Unmap{bytes}};
}

SharedBytes copy_to_pages(std::span<const std::byte> bytes) {
  const std::shared_ptr<std::byte> copy = allocate_pages(bytes.size());
  std::ranges::copy(bytes, copy.get());
  return {{copy.get(), bytes.size()}, copy};
}

std::shared_ptr<std::byte> allocate_shared_pages(size_t bytes) {
  return own_zeros(bytes, MAP_SHARED);
}

void request_huge_pages(std::span<const std::byte> mapping) {
  madvise(const_cast<std::byte*>(mapping.data()), mapping.size(), MADV_HUGEPAGE);
}

void evict(std::span<const std::byte> mapping) {
  madvise(const_cast<std::byte*>(mapping.data()), mapping.size(), MADV_DONTNEED);
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void replace_with_copy(std::span<const std::byte> mapping) {
  const size_t size = mapping.size();
  std::byte* copy = map_zeros(size, MAP_PRIVATE);
  request_huge_pages({copy, size});
  std::ranges::copy(mapping, copy);
  void* place = const_cast<std::byte*>(mapping.data());
  if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place) return;
  munmap(copy, size);
  throw std::bad_alloc();
}

}  // namespace trivet
