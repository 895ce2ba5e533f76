#include "platform/pages.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace trivet {
namespace {

constexpr size_t huge_page = size_t{2} << 20;
/// MADV_COLLAPSE, of Linux 6.1, which older headers lack.
constexpr int collapse = 25;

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
  if (bytes < huge_page) return own_zeros(std::max<size_t>(bytes, 1), MAP_PRIVATE);
  size_t space = bytes + huge_page;
  std::shared_ptr<std::byte> mapping = own_zeros(space, MAP_PRIVATE);
  void* start = mapping.get();
  auto* aligned = static_cast<std::byte*>(std::align(huge_page, bytes, start, space));
  request_huge_pages({aligned, bytes});
  return {mapping, aligned};
}

void extend_pages(std::shared_ptr<std::byte>& pages, size_t bytes) {
  // Linux starts a new mapping of whole huge pages on one, so the old pages move into a new one.
  if (bytes > huge_page) bytes = round_up(static_cast<int64_t>(bytes), huge_page);
  std::shared_ptr<std::byte> longer = own_zeros(bytes, MAP_PRIVATE | MAP_NORESERVE);
  if (pages) {
    size_t& old_bytes = std::get_deleter<Unmap>(pages)->bytes;
    const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
    if (mremap(pages.get(), old_bytes, bytes, flags, longer.get()) == MAP_FAILED) {
      // The new range may be unmapped already, and by now another thread's. None of it was touched.
      std::get_deleter<Unmap>(longer)->bytes = 0;
      throw std::bad_alloc();
    }
    old_bytes = 0;
  }
  madvise(longer.get(), bytes, MADV_NOHUGEPAGE);
  pages = std::move(longer);
}

void join_pages(const std::shared_ptr<std::byte>& pages, size_t bytes) {
  if (bytes < huge_page) return;
  // The advice is for the whole mapping, since one with two kinds could no longer be lengthened.
  const size_t whole = std::get_deleter<Unmap>(pages)->bytes;
  request_huge_pages({pages.get(), whole});
  madvise(pages.get(), bytes / huge_page * huge_page, collapse);
  madvise(pages.get(), whole, MADV_NOHUGEPAGE);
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
