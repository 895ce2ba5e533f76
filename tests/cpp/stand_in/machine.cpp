#include "stand_in/machine.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <utility>

#include "support/memory.h"

namespace trivet::stand_in {
namespace {

const int64_t page = getpagesize();

struct Allocation {
  Memory kind;
  size_t bytes;
  std::byte* pages;  ///< Those between the two guards.
  size_t page_bytes;
};

// Never destroyed, since models may outlive static objects.
auto& allocations = *new std::map<const std::byte*, Allocation>;

void protect_cards(int access) {
  for (const auto& [start, it] : allocations) {
    if (it.kind == Memory::Card) mprotect(it.pages, it.page_bytes, access);
  }
}

std::vector<Card> make_cards() {
  const char* given = std::getenv("STAND_IN_CARDS");
  std::istringstream list(given != nullptr ? given : "90 75");
  std::vector<Card> made;
  for (int capability = 0; list >> capability;) made.push_back({capability, {{nullptr, {}}}});
  return made;
}

}  // namespace

void expect(bool holds, const char* rule, std::source_location where) {
  if (holds) return;
  std::fprintf(stderr, "The stand-in driver expects that %s, in %s\n", rule, where.function_name());
  std::abort();
}

Stream& Card::stream(const Stream* handle) {
  expect(streams.contains(handle), "a stream is alive, and of the current context");
  return streams.at(handle);
}

std::vector<Card>& cards() {
  static auto& all = *new std::vector(make_cards());
  return all;
}

void finish(Stream& stream) {
  if (stream.work.empty()) return;
  protect_cards(PROT_READ | PROT_WRITE);
  for (const auto& step : std::exchange(stream.work, {})) step();
  protect_cards(PROT_NONE);
}

void reading_only(const void* address, const std::function<void()>& step) {
  const auto after = allocations.upper_bound(static_cast<const std::byte*>(address));
  const Allocation& readable = std::prev(after)->second;
  protect_cards(PROT_NONE);
  mprotect(readable.pages, readable.page_bytes, PROT_READ);
  step();
  protect_cards(PROT_READ | PROT_WRITE);
}

std::byte* allocate(Memory kind, size_t bytes) {
  expect(bytes > 0, "an allocation is not empty");
  const char* given = std::getenv("STAND_IN_MEMORY");
  const size_t limit = given != nullptr ? std::strtoull(given, nullptr, 10) : size_t{8} << 30;
  if (kind == Memory::Card && bytes_on_cards() + bytes > limit) return nullptr;
  const size_t page_bytes = round_up(static_cast<int64_t>(bytes), page);
  void* mapping =
      mmap(nullptr, page_bytes + (2 * page), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  std::byte* pages = static_cast<std::byte*>(mapping) + page;
  mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
  std::memset(pages, 0xff, page_bytes);  // A NaN, in every width.
  if (kind == Memory::Card) mprotect(pages, page_bytes, PROT_NONE);
  std::byte* start = pages + page_bytes - round_up(static_cast<int64_t>(bytes), 16);
  allocations.emplace(start, Allocation{kind, bytes, pages, page_bytes});
  return start;
}

void release(Memory kind, std::byte* memory) {
  const auto held = allocations.extract(memory);
  expect(held && held.mapped().kind == kind, "memory is freed once, as it was allocated");
  munmap(held.mapped().pages - page, held.mapped().page_bytes + (2 * page));
}

Memory kind_of(const void* start, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(start);
  const auto after = allocations.upper_bound(first);
  if (after == allocations.begin()) return Memory::Pageable;
  const auto& [base, it] = *std::prev(after);
  if (first >= it.pages + it.page_bytes + page) return Memory::Pageable;
  expect(first + bytes <= base + it.bytes, "a copy stays within its allocation");
  return it.kind;
}

size_t bytes_on_cards() {
  size_t total = 0;
  for (const auto& [start, it] : allocations) total += it.kind == Memory::Card ? it.bytes : 0;
  return total;
}

}  // namespace trivet::stand_in
