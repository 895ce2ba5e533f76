// The process's one pool of threads.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>

namespace trivet {

/// Calls `body` with 0 to `count` - 1, on the pool. Indices are handed out one at a time and in
/// order, so they may differ in cost. An exception stops the loop; the one from the lowest index
/// reaches the caller.
void parallel_for(int64_t count, const std::function<void(int64_t)>& body);

/// Arrays that are read side by side, such as weights, their scales and their zeros. The largest is
/// first, and any may be empty.
using StreamedArrays = std::array<std::span<const std::byte>, 3>;

class ThreadPool;

/// The calling thread, and the pool's workers if no other team has them. A team takes the workers
/// when it first has work to share, and keeps them spinning until it ends.
class Team {
 public:
  Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// Threads are numbered below this. The caller is 0.
  int size() const { return size_; }

  /// The tasks that a thread runs at one go.
  struct Turn {
    int thread = 0;
    int64_t first = 0;
    int64_t count = 0;
    int64_t previous = -1;  ///< The last task of this job that the thread ran before, if it knows.
  };

  /// Whether the workers are awake, or this was last asked so lately that they would still be.
  static bool in_demand();

  /// Covers the tasks with calls of `body(turn)`, which must not throw.
  template <class Body>
  void run(int64_t tasks, const Body& body) {
    const auto call = [](const void* context, const Turn& turn) {
      (*static_cast<const Body*>(context))(turn);
    };
    run_job(tasks, {call, &body});
  }

  /// Says that a later job will stream through `arrays`, with an equal piece of each for each of
  /// its `tasks`. Threads that have to wait meanwhile fetch the start of their shares, which keeps
  /// the memory busy.
  void expect(const StreamedArrays& arrays, int64_t tasks);

  /// A borrowed callable: unlike std::function, it never allocates.
  struct Job {
    void (*call)(const void* context, const Turn& turn) = nullptr;
    const void* context = nullptr;
  };

 private:
  void run_job(int64_t tasks, Job job);

  int size_;
  ThreadPool* pool_ = nullptr;
};

}  // namespace trivet
