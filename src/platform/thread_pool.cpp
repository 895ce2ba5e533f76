#include "platform/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "platform/denormals.h"
#include "support/interrupt.h"
#include "support/memory.h"
#include "trivet/model.hpp"

namespace trivet {
namespace {

using Clock = std::chrono::steady_clock;

/// Long enough to bridge the gap between the runs of a loop, even one in Python.
constexpr auto spin_after_run = std::chrono::milliseconds(1);

/// What a waiting thread fetches at most of an array. It must stay in the second-level cache until
/// it is read.
constexpr size_t most_fetched = 256 << 10;
/// Of the lesser arrays it fetches so many tasks' pieces first. A task that has its weights but not
/// their scales is hardly any quicker, and later tasks have those fetched by the ones before.
constexpr size_t side_pieces = 2;

/// Two lines, because processors fetch them in pairs.
constexpr size_t unshared = 2 * cache_line;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

/// Spins for some microseconds at most. If `ready` is still false, offers the core to the system:
/// with more threads than cores, whoever we wait for may need it.
template <class Predicate>
bool spin_briefly(const Predicate& ready) {
  for (int i = 0; i < 512; ++i) {
    if (ready()) return true;
    relax();
  }
  std::this_thread::yield();
  return false;
}

/// One thread's share of a job.
///
/// Tasks are numbered on from one job to the next, so `next` only ever grows. A thread that dozed
/// off between reading a range and claiming from it therefore fails to claim, and no job has to
/// wait for latecomers before it ends.
class alignas(unshared) Range {
 public:
  struct Chunk {
    int64_t first = 0;
    int64_t count = 0;
  };

  /// In this order, the range looks empty until it is whole.
  void assign(int64_t first, int64_t end) {
    next_.store(first, std::memory_order_relaxed);
    end_.store(end, std::memory_order_release);
  }

  bool has_tasks() const {
    const int64_t end = end_.load(std::memory_order_acquire);
    return next_.load(std::memory_order_relaxed) < end;
  }

  /// Takes half of what remains: few calls, yet small pieces at the end to balance with.
  Chunk claim() {
    const int64_t end = end_.load(std::memory_order_acquire);
    int64_t first = next_.load(std::memory_order_relaxed);
    while (first < end) {
      const int64_t count = std::max<int64_t>((end - first) / 2, 1);
      if (next_.compare_exchange_weak(first, first + count)) return {first, count};
    }
    return {};
  }

 private:
  std::atomic<int64_t> next_ = 0;
  std::atomic<int64_t> end_ = 0;
};

/// Memory that a thread is to fetch into its cache while it waits. A fetch never faults, so it does
/// no harm if the ends are read as they change, or if the memory is gone.
class alignas(unshared) Wanted {
 public:
  void assign(size_t array, std::span<const std::byte> memory) {
    bytes_[array].store(memory.size(), std::memory_order_relaxed);
    starts_[array].store(memory.data(), std::memory_order_relaxed);
  }

  /// Only for its own thread. Returns false if there was nothing left to fetch.
  bool fetch_some() {
    for (size_t i = count; i-- > 0;) {
      const std::byte* start = starts_[i].load(std::memory_order_relaxed);
      size_t& done = done_[i];
      if (std::exchange(begun_[i], start) != start) done = 0;
      if (done >= bytes_[i].load(std::memory_order_relaxed)) continue;
      for (int n = 0; n < 16; ++n, done += cache_line) __builtin_prefetch(start + done, 0, 2);
      return true;
    }
    return false;
  }

 private:
  static constexpr size_t count = std::tuple_size_v<StreamedArrays>;

  std::array<std::atomic<const std::byte*>, count> starts_{};
  std::array<std::atomic<size_t>, count> bytes_{};
  alignas(unshared) std::array<const std::byte*, count> begun_{};
  std::array<size_t, count> done_{};
};

}  // namespace

class ThreadPool {
 public:
  /// Never destroyed, so that models can run while the process exits. A forked child has none of
  /// the workers, and may find the locks held: it abandons the pool for a new one.
  static ThreadPool& instance() {
    static ThreadPool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
      return new ThreadPool;
    }();
    return *pool;
  }

  bool try_take() { return !taken_.load() && !taken_.exchange(true); }
  void give_back() { taken_.store(false); }

  bool in_demand() {
    if (!sleeping_.load()) return true;
    const auto now = Clock::now();
    return now - last_asked_.exchange(now) < spin_after_run;
  }

  void resize(int threads) {
    if (threads == size()) return;
    stop_workers();
    ranges_ = std::vector<Range>(threads);
    wanted_ = std::vector<Wanted>(threads);
    try {
      for (int i = 1; i < threads; ++i) workers_.emplace_back([this, i] { serve(i); });
    } catch (const std::system_error&) {
      return;  // The system has no more threads. Those we have steal the others' shares.
    }
  }

  void run(int64_t tasks, Team::Job job) {
    job_ = job;
    first_task_ = finished_.load(std::memory_order_relaxed);
    const int64_t end = first_task_ + tasks;
    for (int thread = 0; thread < size() && thread < tasks; ++thread) {
      ranges_[thread].assign(first_task_ + first_of(thread, tasks),
                             first_task_ + first_of(thread + 1, tasks));
    }
    wake_workers();
    work(0);
    const auto is_finished = [&] { return finished_.load(std::memory_order_acquire) == end; };
    fetch_until(0, is_finished);
    while (!spin_briefly(is_finished)) {
    }
  }

  void expect(const StreamedArrays& arrays, int64_t tasks) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      const size_t piece = arrays[i].size() / tasks;
      const bool is_lesser = arrays[i].size() < arrays[0].size();
      const size_t most = is_lesser ? std::min(most_fetched, side_pieces * piece) : most_fetched;
      for (int thread = 0; thread < size(); ++thread) {
        const size_t first = first_of(thread, tasks) * piece;
        const size_t share = first_of(thread + 1, tasks) * piece - first;
        wanted_[thread].assign(i, arrays[i].subspan(first, std::min(share, most)));
      }
    }
  }

 private:
  int size() const { return static_cast<int>(ranges_.size()); }

  /// Where a thread's own range of the tasks starts.
  int64_t first_of(int thread, int64_t tasks) const {
    return tasks / size() * thread + std::min<int64_t>(thread, tasks % size());
  }

  template <class Predicate>
  void fetch_until(int thread, const Predicate& ready) {
    while (!ready() && wanted_[thread].fetch_some()) {
    }
  }

  /// Empties the thread's own range, then the others'. A claim keeps the job from ending, so only
  /// after one may the job be read.
  void work(int thread) {
    int64_t previous = -1;  // It may be of an earlier job, whose tasks have lower numbers.
    for (int i = 0; i < size(); ++i) {
      Range& range = ranges_[(thread + i) % size()];
      int64_t done = 0;
      for (auto chunk = range.claim(); chunk.count > 0; chunk = range.claim()) {
        job_.call(job_.context, {thread, chunk.first - first_task_, chunk.count,
                                 std::max<int64_t>(previous - first_task_, -1)});
        previous = chunk.first + chunk.count - 1;
        done += chunk.count;
      }
      if (done > 0) finished_.fetch_add(done, std::memory_order_release);
    }
  }

  void serve(int thread) {
    pthread_setname_np(pthread_self(), "trivet");
    const auto called = [&] { return ranges_[thread].has_tasks() || stopping_.load(); };
    while (!stopping_.load()) {
      work(thread);
      fetch_until(thread, called);
      if (!spin_through_run(called)) sleep_unless(called);
    }
  }

  template <class Predicate>
  bool spin_through_run(const Predicate& called) const {
    auto last_needed = Clock::now();
    while (!spin_briefly(called)) {
      const auto now = Clock::now();
      if (taken_.load()) last_needed = now;
      if (now - last_needed > spin_after_run) return false;
    }
    return true;
  }

  /// Any wake-up ends the sleep, even if the tasks are gone by then: more jobs are on their way.
  template <class Predicate>
  void sleep_unless(const Predicate& called) {
    std::unique_lock lock(mutex_);
    const int64_t seen = wake_ups_;
    sleeping_.store(true);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    wake_.wait(lock, [&] { return wake_ups_ != seen || called(); });
  }

  void wake_workers() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (!sleeping_.load()) return;
    {
      const std::scoped_lock lock(mutex_);
      sleeping_.store(false);
      ++wake_ups_;
    }
    wake_.notify_all();
  }

  void stop_workers() {
    stopping_.store(true);
    wake_workers();
    for (std::thread& worker : workers_) worker.join();
    workers_.clear();
    stopping_.store(false);
  }

  // Rarely written.
  std::vector<Range> ranges_;
  std::vector<Wanted> wanted_;
  std::vector<std::thread> workers_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> sleeping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  int64_t wake_ups_ = 0;

  // Written by the team's caller.
  alignas(unshared) Team::Job job_;
  int64_t first_task_ = 0;
  std::atomic<bool> taken_ = false;
  std::atomic<Clock::time_point> last_asked_;

  // Written by everyone.
  alignas(unshared) std::atomic<int64_t> finished_ = 0;
};

// Made when the library loads. Later, a fork could catch another thread in the middle of making it.
[[maybe_unused]] const ThreadPool& early_pool = ThreadPool::instance();

Team::Team() : size_(get_num_threads()) {}

Team::~Team() {
  if (pool_ != nullptr) pool_->give_back();
}

bool Team::in_demand() { return ThreadPool::instance().in_demand(); }

void Team::expect(const StreamedArrays& arrays, int64_t tasks) {
  if (pool_ != nullptr && tasks > 0) pool_->expect(arrays, tasks);
}

void Team::run_job(int64_t tasks, Job job) {
  if (tasks <= 0) return;
  const bool shared = tasks > 1 && size_ > 1;
  if (shared && pool_ == nullptr && ThreadPool::instance().try_take()) {
    pool_ = &ThreadPool::instance();
  }
  if (shared && pool_ != nullptr) {
    pool_->resize(size_);
    pool_->run(tasks, job);
  } else {
    job.call(job.context, {.count = tasks});
  }
}

void parallel_for(int64_t count, const std::function<void(int64_t)>& body) {
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  int64_t failed_index = count;
  Team team;
  team.run(std::min<int64_t>(count, team.size()), [&](const Team::Turn&) {
    const KeepDenormals keep;  // A worker has the mode of the thread that started it.
    for (int64_t index = next++; index < count; index = next++) {
      try {
        check_interrupt();
        body(index);
      } catch (...) {
        next = count;
        const std::scoped_lock lock(mutex);
        if (index < failed_index) failure = std::current_exception();
        failed_index = std::min(failed_index, index);
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace trivet
