#include "cli/measurement.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <new>

#include "format/artifact.h"
#include "support/text.h"

namespace trivet::cli {
namespace {

/// What the child leaves in the memory that it shares with its parent.
struct Mailbox {
  Figures figures;
  std::array<char, 2048> error{};
};

std::shared_ptr<Mailbox> make_mailbox() {
  void* memory =
      mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {new (memory) Mailbox, [](Mailbox* mailbox) { munmap(mailbox, sizeof(Mailbox)); }};
}

Measurement time_case(const Model& model, const SizeValues& dims,
                      const BenchmarkOptions& options) try {
  const auto flops = static_cast<double>(model.cost(dims).flops);
  const BenchmarkResult result = model.benchmark(model.sample_inputs(dims), options);
  const auto mebibytes = [](int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  const bool on_host = model.info().device.is_host();
  return {{.median = result.median,
           .min = result.min,
           .std = result.std,
           .mebibytes = mebibytes(result.peak_memory),
           .device_mebibytes = on_host ? NAN : mebibytes(result.peak_device_memory),
           .gflops = flops / result.median / 1e9}};
} catch (const std::bad_alloc&) {
  return {.error = "out of memory"};
} catch (const std::exception& error) {
  return {.error = error.what()};
}

}  // namespace

Measurement measure(const Model& model, const SizeValues& dims, const BenchmarkOptions& options,
                    Executor executor) {
  if (const Device device = model.info().device; !device.is_host()) {
    return time_case(open_artifact({model.bytes()}, {executor, device_name(device)}), dims,
                     options);
  }
  const std::shared_ptr<Mailbox> mailbox = make_mailbox();
  malloc_trim(0);                 // The child would inherit all that the compiler has freed.
  std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, there would be no status to wait for.
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // A signal that ends the command may reach only the parent.
    const auto [figures, error] = time_case(model, dims, options);
    mailbox->figures = figures;
    error.copy(mailbox->error.data(), mailbox->error.size() - 1);
    _exit(0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) {
    return {.error = fmt::format("cannot start a process: {}", std::strerror(errno))};
  }
  if (WIFSIGNALED(status)) {
    return {.error = fmt::format("ended by a signal: {}", strsignal(WTERMSIG(status)))};
  }
  return {mailbox->figures, mailbox->error.data()};
}

}  // namespace trivet::cli
