// A fiber is made with makecontext, but switched by _longjmp, which makes no system call.
#include "emulator/block.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <span>

namespace trivet::emulator {
namespace {

using State = Thread::State;

constexpr size_t stack_bytes = 1 << 20;
/// Keeps the tops of the stacks in different sets of the cache.
constexpr size_t stagger = 320;
constexpr size_t most_shared_bytes = 256 << 10;
constexpr size_t guard_bytes = 64 << 10;
constexpr int most_threads = 1024;

/// Memory that is never given back, between two guards.
unsigned char* map_guarded(size_t bytes) {
  void* start = mmap(nullptr, bytes + 2 * guard_bytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  unsigned char* usable = static_cast<unsigned char*>(start) + guard_bytes;
  mprotect(usable, bytes, PROT_READ | PROT_WRITE);
  return usable;
}

struct Fiber {
  bool exists = false;
  std::jmp_buf start;   ///< Where it begins a kernel.
  std::jmp_buf paused;  ///< Where it goes on, if it has begun.
  bool has_begun = false;
};

std::array<Fiber, most_threads> fibers;

}  // namespace

std::vector<int> in_order(int count, int order) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (order % 3 == 1) std::ranges::reverse(numbers);
  if (order % 3 == 2) std::shuffle(numbers.begin(), numbers.end(), std::minstd_rand(order));
  return numbers;
}

Block::Block(Machine& machine, int threads, int shared_bytes, int order,
             std::function<void()> kernel)
    : machine_(machine),
      shared_bytes_(shared_bytes),
      kernel_(std::move(kernel)),
      threads_(threads),
      warps_(in_order((threads + warp_size - 1) / warp_size, order)),
      lanes_(in_order(warp_size, order)) {
  static unsigned char* const shared_end = map_guarded(most_shared_bytes) + most_shared_bytes;
  machine.shared = shared_end - shared_bytes;
}

const char* Block::run() {
  running = this;
  std::memset(machine_.shared, 0xFF, shared_bytes_);
  for (size_t i = 0; i < threads_.size(); ++i) {
    threads_[i] = {};
    fibers.at(i).has_begun = false;
  }
  for (bool any_waits = true; any_waits && fault_ == nullptr;) {
    for (const int warp : warps_) run_warp(warp);
    any_waits = false;
    for (Thread& thread : threads_) {
      if (thread.state != State::AtBarrier) continue;
      thread.state = State::Ready;
      any_waits = true;
    }
  }
  return fault_;
}

void Block::run_warp(int warp) {
  const int first = warp * warp_size;
  const int count = std::min(warp_size, static_cast<int>(threads_.size()) - first);
  const std::span members(&threads_[first], count);
  const auto any_is = [&](State state) {
    return std::ranges::count(members, state, &Thread::state) > 0;
  };
  while (fault_ == nullptr) {
    for (const int lane : lanes_) {
      if (lane < count && members[lane].state == State::Ready) resume(first + lane);
    }
    if (!any_is(State::AtMeeting)) return;
    if (any_is(State::AtBarrier)) fault_ = "a warp's threads wait in different places";
    for (int lane = 0; lane < count; ++lane) {
      offers_.at(lane) = members[lane].offer;
      if (members[lane].state == State::AtMeeting) members[lane].state = State::Ready;
    }
  }
}

// NOLINTBEGIN(modernize-avoid-setjmp-longjmp)
void Block::resume(int number) {
  machine_.thread = number;
  Fiber& fiber = fibers.at(number);
  if (_setjmp(scheduler_) != 0) return;
  if (fiber.exists) _longjmp(fiber.has_begun ? fiber.paused : fiber.start, 1);
  fiber.exists = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = map_guarded(stack_bytes), .ss_size = stack_bytes - stagger * number};
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

void Block::yield(State state) {
  thread().state = state;
  if (_setjmp(fibers.at(machine_.thread).paused) == 0) _longjmp(scheduler_, 1);
}

void Block::fiber_main() {
  _setjmp(fibers.at(running->machine_.thread).start);
  Block& block = *running;
  fibers.at(block.machine_.thread).has_begun = true;
  block.kernel_();
  block.expect(block.thread().has_awaited_kernels, "a thread ends before the earlier kernels have");
  block.end_thread();
}
// NOLINTEND(modernize-avoid-setjmp-longjmp)

const Offers& Block::meet(const Offer& offer) {
  thread().offer = offer;
  yield(State::AtMeeting);
  return offers_;
}

void Block::expect(bool holds, const char* rule) {
  if (holds) return;
  fault_ = rule;
  end_thread();
}

bool Block::is_shared(const void* address, int bytes) const {
  const auto* first = static_cast<const unsigned char*>(address);
  return first >= machine_.shared && first + bytes <= machine_.shared + shared_bytes_;
}

}  // namespace trivet::emulator
