#include "platform/fork_safe_mutex.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <latch>
#include <thread>

namespace trivet::test {
namespace {

TEST(ForkSafeMutex, AChildFindsItFreeAndItsDataWhole) {
  ForkSafeMutex mutex;
  std::latch held(1);
  bool is_whole = false;
  std::thread holder([&] {
    const std::scoped_lock lock(mutex);
    held.count_down();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    is_whole = true;
  });
  held.wait();
  const pid_t child = fork();
  if (child == 0) _exit(mutex.try_lock() && is_whole ? 0 : 1);
  holder.join();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace trivet::test
