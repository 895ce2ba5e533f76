#include "platform/bus_errors.h"

#include <sys/mman.h>

#include <atomic>
#include <csignal>

#include "platform/fork_safe_mutex.h"

namespace trivet {

/// A handler can take no lock, so slots are used again and never freed.
struct BusErrorGuard::Slot {
  std::atomic<bool> is_taken = true;
  std::atomic<std::byte*> start = nullptr;
  std::atomic<size_t> bytes = 0;  ///< 0 while it guards nothing.
  std::atomic<bool> has_tripped = false;
  Slot* next = nullptr;
};

namespace {

using Slot = BusErrorGuard::Slot;

std::atomic<Slot*> slots = nullptr;
struct sigaction earlier;

Slot& take_slot() {
  for (Slot* slot = slots; slot != nullptr; slot = slot->next) {
    if (!slot->is_taken.exchange(true)) return *slot;
  }
  auto* slot = new Slot{.next = slots};
  while (!slots.compare_exchange_weak(slot->next, slot)) continue;
  return *slot;
}

bool put_zeros_at(const std::byte* address) {
  for (Slot* slot = slots; slot != nullptr; slot = slot->next) {
    const size_t bytes = slot->bytes;
    std::byte* start = slot->start;
    if (address < start || address >= start + bytes) continue;
    slot->has_tripped = true;
    return mmap(start, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start;
  }
  return false;
}

void on_bus_error(int number, siginfo_t* info, void* context) {
  if (info->si_code == BUS_ADRERR && put_zeros_at(static_cast<std::byte*>(info->si_addr))) return;
  if ((earlier.sa_flags & SA_SIGINFO) != 0) return earlier.sa_sigaction(number, info, context);
  sigaction(number, &earlier, nullptr);
  raise(number);
}

/// The handler is there only while it has something to guard. One that the program installs between
/// a compile and a load then comes after it, and does not take its place.
void count_guards(int change) {
  static auto& mutex = *new ForkSafeMutex;  // A model may be a global of the program's.
  static int count = 0;
  static bool is_installed = false;
  const std::scoped_lock lock(mutex);
  count += change;
  struct sigaction action{};
  sigaction(SIGBUS, nullptr, &action);
  if (count == 0 && action.sa_sigaction == on_bus_error) {
    is_installed = sigaction(SIGBUS, &earlier, nullptr) != 0;
  } else if (count > 0 && (!is_installed || action.sa_handler == SIG_DFL)) {
    action = {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    is_installed = sigaction(SIGBUS, &action, &earlier) == 0;
  }
}

}  // namespace

BusErrorGuard::BusErrorGuard(std::span<const std::byte> mapping) : slot_(take_slot()) {
  count_guards(1);
  slot_.has_tripped = false;
  slot_.start = const_cast<std::byte*>(mapping.data());
  slot_.bytes = mapping.size();
}

BusErrorGuard::~BusErrorGuard() {
  slot_.bytes = 0;
  slot_.is_taken = false;
  count_guards(-1);
}

bool BusErrorGuard::has_tripped() const { return slot_.has_tripped; }

}  // namespace trivet
