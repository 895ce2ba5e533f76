#include "platform/thread_pool.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>

#include "runtime/programs.h"

namespace trivet::test {
namespace {

using testing::Each;

/// Whether every task ran once, and on a thread of the team.
bool covers(Team& team, int64_t tasks) {
  std::vector<std::atomic<int>> visits(tasks);
  std::vector<int64_t> last(team.size(), -1);
  team.run(tasks, [&](const Team::Turn& turn) {
    const auto [thread, first, count, previous] = turn;
    EXPECT_TRUE(previous == -1 || previous == last[thread]);
    last[thread] = first + count - 1;
    for (int64_t i = first; i < first + count; ++i) visits[i] += thread < team.size() ? 1 : 2;
  });
  return std::ranges::all_of(visits, [](const std::atomic<int>& count) { return count == 1; });
}

/// Returns only if that many threads work at one time.
void meet(int threads) {
  std::latch everyone(threads);
  parallel_for(threads, [&](int64_t) { everyone.arrive_and_wait(); });
}

TEST(ThreadPool, RunsEveryTaskOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    const UseThreads use(threads);
    Team team;
    for (int64_t tasks = 0; tasks < 200; ++tasks) ASSERT_TRUE(covers(team, tasks)) << tasks;
  }
}

TEST(ThreadPool, OneThreadMakesOneCall) {
  const UseThreads use(1);
  int calls = 0;
  Team().run(1000, [&](const Team::Turn&) { ++calls; });
  EXPECT_EQ(calls, 1);
}

TEST(ThreadPool, TakesManyTasksInFewCalls) {
  const UseThreads use(2);
  std::atomic<int> calls = 0;
  std::atomic<int64_t> tasks = 0;
  Team().run(int64_t{1} << 40, [&](const Team::Turn& turn) {
    ++calls;
    tasks += turn.count;
  });
  EXPECT_EQ(tasks, int64_t{1} << 40);
  EXPECT_EQ(calls, 2 * 40);
}

TEST(ThreadPool, StealsFromAThreadThatIsHeldUp) {
  const UseThreads use(2);
  std::atomic<int64_t> done = 0;
  Team().run(100, [&](const Team::Turn& turn) {
    while (turn.first == 0 && done < 100 - turn.count) std::this_thread::yield();
    done += turn.count;
  });
  EXPECT_EQ(done, 100);
}

TEST(ThreadPool, WakesSleepingWorkers) {
  const UseThreads use(4);
  for (int i = 0; i < 10; ++i) {
    EXPECT_NO_THROW(meet(4));
    std::this_thread::sleep_for(std::chrono::microseconds(400 * i));
  }
}

TEST(ThreadPool, TheEarliestExceptionReachesTheCaller) {
  const UseThreads use(4);
  const auto body = [](int64_t i) {
    if (i >= 17) throw ModelError("failed at " + std::to_string(i));
  };
  for (int i = 0; i < 50; ++i) EXPECT_ERROR(parallel_for(100, body), ModelError, "failed at 17");
}

TEST(ThreadPool, LoopsNest) {
  const UseThreads use(3);
  std::vector<int> visits(400);
  parallel_for(20, [&](int64_t i) { parallel_for(20, [&](int64_t j) { ++visits[i * 20 + j]; }); });
  EXPECT_THAT(visits, Each(1));
}

TEST(ThreadPool, ServesManyCallersWhileItIsResized) {
  const UseThreads use(2);
  std::atomic<int> failures = 0;
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int i = 0; i < 300; ++i) {
        if (i % 20 == 0) set_num_threads(1 + (i % 7));
        Team team;
        if (!covers(team, i)) ++failures;
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, AForkedChildGetsWorkersOfItsOwn) {
  const UseThreads use(3);
  Team holder;
  ASSERT_TRUE(covers(holder, 100));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    meet(3);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(covers(holder, 100));
}

TEST(ThreadPool, RefusesAnImpossibleSize) {
  EXPECT_ERROR(set_num_threads(0), InputError, "from 1 to 1024, not 0");
}

}  // namespace
}  // namespace trivet::test
