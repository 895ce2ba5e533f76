#include "runtime/cuda/gpu_memory.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include "support/memory.h"

namespace trivet::runtime {
namespace {

using cu::driver;

/// Eight sizes to each doubling, so that outputs of varying shapes find each other's memory.
int64_t size_class(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(bytes) / 8);
  return round_up(bytes, std::max<int64_t>(step, 1));
}

}  // namespace

void GpuMemory::Usage::add(int64_t bytes) {
  const std::scoped_lock lock(mutex);
  held += bytes;
  peak = std::max(peak, held);
}

std::shared_ptr<std::byte> GpuMemory::allocate(int64_t bytes, Exposure exposure) {
  std::shared_ptr<std::byte> memory;
  try {
    memory = allocate_on(gpu_, bytes, exposure);
  } catch (const std::bad_alloc&) {
    spares_.clear();
    memory = allocate_on(gpu_, bytes, exposure);
  }
  usage_->add(bytes);
  return {memory.get(), [memory, bytes, usage = usage_](std::byte*) { usage->add(-bytes); }};
}

std::shared_ptr<std::byte> GpuMemory::allocate_output(int64_t bytes) {
  bytes = size_class(bytes);
  std::shared_ptr<std::byte> memory = spares_.take(bytes);
  if (!memory) memory = allocate(bytes, Exposure::Exported);
  return {memory.get(), [memory, bytes, origin = weak_from_this()](std::byte*) {
            if (const auto self = origin.lock()) self->spares_.put(bytes, memory);
          }};
}

std::shared_ptr<std::byte> GpuMemory::allocate_pinned(int64_t bytes) const {
  return gpu_.make(driver().allocate_pinned, driver().free_pinned, std::max<size_t>(bytes, 1),
                   cu::host_memory_mapped);
}

int64_t GpuMemory::take_peak() {
  const std::scoped_lock lock(usage_->mutex);
  return std::exchange(usage_->peak, usage_->held);
}

}  // namespace trivet::runtime
