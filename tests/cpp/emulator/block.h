// The threads of one block, as fibers that take turns.
#pragma once

#include <array>
#include <csetjmp>
#include <cstdint>
#include <functional>
#include <vector>

#include "emulator/machine.h"

namespace trivet::emulator {

inline constexpr int warp_size = 32;

/// The numbers below `count`: rising, falling or shuffled, as `order` counts up.
std::vector<int> in_order(int count, int order);

/// What a thread brings to a meeting of its warp.
union Offer {
  unsigned long long word;
  std::array<unsigned short, 8> row;
  std::array<float, 12> fragments;
};
using Offers = std::array<Offer, warp_size>;

/// A cp.async that has not been waited for.
struct Copy {
  void* to;
  const void* from;
  int bytes;
  int group;
};

struct Thread {
  enum class State : uint8_t { Ready, AtMeeting, AtBarrier, Ended };
  State state = State::Ready;
  Offer offer{};
  std::vector<Copy> copies;
  int groups = 0;  ///< How many it has committed.
  bool has_awaited_kernels = false;
};

/// At most one exists at a time.
class Block {
 public:
  Block(Machine& machine, int threads, int shared_bytes, int order, std::function<void()> kernel);

  /// Runs the block that the machine names. Gives what went wrong, or null.
  const char* run();

  // For the thread that is running.
  static Block& current() { return *running; }
  Thread& thread() { return threads_[machine_.thread]; }
  int lane() const { return machine_.thread % warp_size; }
  void barrier() { yield(Thread::State::AtBarrier); }
  void end_thread() { yield(Thread::State::Ended); }
  const Offers& meet(const Offer& offer);
  /// Ends the block with a fault, unless `holds`.
  void expect(bool holds, const char* rule);
  bool is_shared(const void* address, int bytes) const;

 private:
  /// Runs a warp until each of its threads has ended or is at a barrier.
  void run_warp(int warp);
  void resume(int number);
  void yield(Thread::State state);
  static void fiber_main();

  static inline Block* running = nullptr;

  Machine& machine_;
  int shared_bytes_;
  std::function<void()> kernel_;
  std::vector<Thread> threads_;
  std::vector<int> warps_;
  std::vector<int> lanes_;
  Offers offers_{};
  const char* fault_ = nullptr;
  std::jmp_buf scheduler_{};
};

}  // namespace trivet::emulator
