#include "runtime/cuda/card_memory.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include "support/memory.h"
#include "trivet/model.hpp"

namespace trivet {
namespace runtime {
namespace {

using cu::driver;

/// Spare memory beyond this is freed, as soon as it fails to serve an output.
constexpr int64_t most_spare_bytes = 64 << 20;

/// Eight sizes to each doubling, so that outputs of varying shapes find each other's memory.
int64_t size_class(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(bytes) / 8);
  return round_up(bytes, std::max<int64_t>(step, 1));
}

std::shared_ptr<std::byte> allocate_on(const Card& card, int64_t bytes) {
  return card.make(driver().allocate, driver().free, std::max<size_t>(bytes, 1));
}

}  // namespace

void CardMemory::Usage::add(int64_t bytes) {
  const std::scoped_lock lock(mutex);
  held += bytes;
  peak = std::max(peak, held);
}

std::shared_ptr<std::byte> CardMemory::allocate(int64_t bytes) {
  std::shared_ptr<std::byte> memory;
  try {
    memory = allocate_on(card_, bytes);
  } catch (const std::bad_alloc&) {
    free_spares_beyond(0);
    memory = allocate_on(card_, bytes);
  }
  usage_->add(bytes);
  return {memory.get(), [memory, bytes, usage = usage_](std::byte*) { usage->add(-bytes); }};
}

std::shared_ptr<std::byte> CardMemory::allocate_output(int64_t bytes, cu::Stream stream) {
  bytes = size_class(bytes);
  std::shared_ptr<std::byte> memory = take_spare(bytes, stream);
  if (!memory) {
    free_spares_beyond(most_spare_bytes);
    memory = allocate(bytes);
  }
  return {memory.get(), [memory, bytes, stream, origin = weak_from_this()](std::byte* address) {
            const std::shared_ptr<CardMemory> self = origin.lock();
            if (!self) return;
            const std::scoped_lock lock(self->mutex_);
            self->spares_.emplace(Key{stream, bytes, address}, memory);
          }};
}

std::shared_ptr<std::byte> CardMemory::allocate_pinned(int64_t bytes) const {
  return card_.make(driver().allocate_pinned, driver().free_pinned, std::max<size_t>(bytes, 1),
                    cu::host_memory_mapped);
}

int64_t CardMemory::take_peak() {
  const std::scoped_lock lock(usage_->mutex);
  return std::exchange(usage_->peak, usage_->held);
}

std::shared_ptr<std::byte> CardMemory::take_spare(int64_t bytes, cu::Stream stream) {
  const std::scoped_lock lock(mutex_);
  const auto first = spares_.lower_bound({stream, bytes, nullptr});
  if (first == spares_.lower_bound({stream, bytes + 1, nullptr})) return nullptr;
  return std::move(spares_.extract(first).mapped());
}

void CardMemory::free_spares_beyond(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, memory] : spares_) bytes -= std::get<int64_t>(key);
  if (bytes < 0) spares_.clear();
}

}  // namespace runtime

Tensor to_device(const Tensor& tensor, Device device) {
  using runtime::Card;
  using runtime::cu::driver;
  if (tensor.device() == device) return tensor;
  if (!device.is_host() && !tensor.device().is_host()) {
    return to_device(to_device(tensor, {}), device);
  }
  const Card& card = Card::open(device.is_host() ? tensor.device() : device);
  const Card::Scope scope(card);
  const auto bytes = static_cast<int64_t>(tensor.bytes());
  const auto memory = device.is_host() ? allocate(bytes) : runtime::allocate_on(card, bytes);
  driver().wait_for_context();
  if (bytes > 0) driver().copy(memory.get(), tensor.data(), bytes, nullptr);
  driver().wait_for_context();
  return {tensor.dtype(), tensor.shape(), memory.get(), memory, device};
}

}  // namespace trivet
