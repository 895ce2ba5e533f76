#include "platform/process.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <ctime>
#include <fstream>

#include "support/error.h"

namespace trivet {

void reset_peak_memory() { std::ofstream("/proc/self/clear_refs") << '5'; }

int64_t peak_memory() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
}

void after_fork(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

std::string run_in_child(const std::function<void()>& work) {
  malloc_trim(0);                 // The child would inherit all that this process has freed.
  std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, there would be no status to wait for.
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // A signal that ends the command may reach only the parent.
    work();
    _exit(0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0)
    return fmt::format("cannot start a process: {}", std::strerror(errno));
  return WIFSIGNALED(status) ? fmt::format("ended by a signal: {}", strsignal(WTERMSIG(status)))
                             : "";
}

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }  // glibc 2.28 has no gettid.

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

int64_t coarse_milliseconds() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
}

uint64_t random_bits() {
  uint64_t bits = 0;
  require<DeviceError>(getentropy(&bits, sizeof bits) == 0, "the system gives no random numbers");
  return bits;
}

}  // namespace trivet
