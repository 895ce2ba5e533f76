// The loop that generates, for any number of threads. It has no thread of its own: one of those
// that wait leads each run, for the texts of all.
#pragma once

#include <condition_variable>
#include <thread>

#include "runtime/generation/scheduler.h"

namespace trivet::runtime {

class Loop {
 public:
  Loop(const Decoder& decoder, size_t page_limit);
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  /// Goes on until it can deliver something new to one of the texts, none of which has been
  /// delivered to its end. An exception loses at most one run, which the others then repeat.
  void await(std::span<Text* const> texts, const RunOptions& options);
  /// Each text calls it before it is destroyed, and need not wait for a run that it is in.
  void leave(Text& text);

  GeneratorTotals totals();

 private:
  using Lock = std::unique_lock<std::mutex>;

  Lock locked();
  /// Calls `work` without the lock, and has that again when it returns or throws.
  void unlocked(Lock& lock, const auto& work);
  void recover_from_fork();
  void lead(Lock& lock, const RunOptions& options);
  void follow(Lock& lock, const RunOptions& options);

  const Decoder& decoder_;
  size_t page_limit_;
  ForkSafeMutex mutex_;
  Scheduler scheduler_;
  std::optional<std::thread::id> leader_;
  // These two are on the heap, so that a forked child can leave them behind.
  std::unique_ptr<Batch> batch_;  ///< The leader's, who runs it without the lock.
  std::unique_ptr<std::condition_variable> run_ended_;
  int64_t forks_;  ///< That had led to this process when it last looked.
};

}  // namespace trivet::runtime
