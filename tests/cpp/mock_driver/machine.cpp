#include "mock_driver/machine.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <utility>

#include "support/memory.h"

namespace trivet::mock {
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

void protect_gpus(int access) {
  for (const auto& [start, it] : allocations) {
    if (is_on_gpu(it.kind)) mprotect(it.pages, it.page_bytes, access);
  }
}

std::vector<CudaDevice> make_gpus() {
  const char* given = std::getenv("MOCK_GPUS");
  std::istringstream list(given != nullptr ? given : "90:132 75:40");
  std::vector<CudaDevice> made;
  for (CudaDevice gpu{0, 132, {{nullptr, {}}}}; list >> gpu.capability; made.push_back(gpu)) {
    if (list.peek() == ':') list.ignore() >> gpu.multiprocessors;
  }
  return made;
}

void advance_to(const Marks& marks) {
  for (const std::shared_ptr<Work>& last : marks) {
    while (!last->is_done) {
      const std::shared_ptr<Work> next = last->stream->work.front();
      advance_to(std::exchange(next->after, {}));
      next->step();
      next->is_done = true;
      next->stream->work.pop_front();
    }
  }
}

void do_instant_work() {
  const auto is_due = [](const Work& work) { return work.is_instant && are_done(work.after); };
  for (CudaDevice& gpu : gpus()) {
    for (auto& [handle, stream] : gpu.streams) {
      while (!stream.work.empty() && is_due(*stream.work.front()))
        advance_to({stream.work.front()});
    }
  }
}

}  // namespace

void expect(bool holds, const char* rule, std::source_location where) {
  if (holds) return;
  std::fprintf(stderr, "The mock expects that %s, in %s\n", rule, where.function_name());
  std::abort();
}

int64_t setting(const char* variable, int64_t otherwise) {
  const char* given = std::getenv(variable);
  return given != nullptr ? std::strtoll(given, nullptr, 10) : otherwise;
}

void Stream::add(Work next) {
  next.stream = this;
  work.push_back(std::make_shared<Work>(std::move(next)));
  do_instant_work();
}

int CudaDevice::shared_bytes() const {
  // From the CUDA programming guide's table of compute capabilities.
  static const std::map<int, int> kibibytes_from{{0, 48},  {75, 64},  {80, 163},
                                                 {86, 99}, {90, 227}, {120, 99}};
  return std::prev(kibibytes_from.upper_bound(capability))->second << 10;
}

Marks CudaDevice::marks() const {
  Marks all;
  for (const auto& [handle, stream] : streams) {
    if (!stream.work.empty()) all.push_back(stream.work.back());
  }
  return all;
}

Stream& CudaDevice::stream(const Stream* handle) {
  expect(streams.contains(handle), "a stream is alive, and of the current context");
  return streams.at(handle);
}

std::vector<CudaDevice>& gpus() {
  static auto& all = *new std::vector(make_gpus());
  return all;
}

bool are_done(const Marks& marks) { return std::ranges::all_of(marks, &Work::is_done); }

void finish(const Marks& marks) {
  if (are_done(marks)) return;
  protect_gpus(PROT_READ | PROT_WRITE);
  advance_to(marks);
  protect_gpus(PROT_NONE);
  do_instant_work();
}

void reading_only(const void* address, const std::function<void()>& step) {
  const auto after = allocations.upper_bound(static_cast<const std::byte*>(address));
  const Allocation& readable = std::prev(after)->second;
  protect_gpus(PROT_NONE);
  mprotect(readable.pages, readable.page_bytes, PROT_READ);
  step();
  protect_gpus(PROT_READ | PROT_WRITE);
}

std::byte* allocate(Memory kind, size_t bytes) {
  expect(bytes > 0, "an allocation is not empty");
  const size_t limit = setting("MOCK_MEMORY", int64_t{8} << 30);
  if (is_on_gpu(kind) && bytes_on_gpus() + bytes > limit) return nullptr;
  const size_t page_bytes = round_up(static_cast<int64_t>(bytes), page);
  void* mapping =
      mmap(nullptr, page_bytes + (2 * page), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  std::byte* pages = static_cast<std::byte*>(mapping) + page;
  mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
  std::memset(pages, 0xff, page_bytes);  // A NaN, in every width.
  if (is_on_gpu(kind)) mprotect(pages, page_bytes, PROT_NONE);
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

size_t bytes_on_gpus() {
  size_t total = 0;
  for (const auto& [start, it] : allocations) total += is_on_gpu(it.kind) ? it.bytes : 0;
  return total;
}

}  // namespace trivet::mock
