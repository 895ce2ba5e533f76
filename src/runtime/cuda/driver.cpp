#include "runtime/cuda/driver.h"

#include <new>

#include "platform/process.h"
#include "platform/shared_library.h"
#include "support/error.h"

namespace trivet::runtime::cu {
namespace {

/// Graphs have had edges with data since then. Its driver is 545.
constexpr int oldest_driver = 12030;

bool forked = false;

const SharedLibrary* open_library() try {
  return new SharedLibrary("libcuda.so.1");
} catch (const DeviceError& error) {
  fail<DeviceError>("using a GPU needs NVIDIA's driver: {}", error.what());
}

[[noreturn]] void refuse_fork() {
  fail<DeviceError>(
      "this process was forked from one that had used CUDA, so it cannot use a GPU: start it anew "
      "instead, as with multiprocessing's \"spawn\"");
}

Driver start_driver() {
  require<DeviceError>(driver_version() >= oldest_driver,
                       "NVIDIA's driver is too old: it is for CUDA {}, and Trivet needs one for {} "
                       "or later",
                       version_text(driver_version()), version_text(oldest_driver));
  const Driver calls;
  const Result result = calls.init.unchecked(0);
  require<DeviceError>(result != Result::NoDevice, "NVIDIA's driver finds no GPU");
  if (result == Result::NotInitialized) refuse_fork();  // The parent used it through PyTorch, say.
  check(result, calls.init.name);
  after_fork([] { forked = true; });
  return calls;
}

const char* describe(Result result, const char* function) {
  const char* text = nullptr;
  Call<Result, const char**>(function).unchecked(result, &text);
  return text != nullptr ? text : "unknown error";
}

}  // namespace

int driver_version() {
  int version = 0;
  Call<int*>{"cuDriverGetVersion"}(&version);
  return version;
}

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

void* find(const char* name) {
  static const SharedLibrary* const library = open_library();
  void* address = library->find(name);
  require<DeviceError>(address != nullptr, "NVIDIA's driver is too old: it lacks {}", name);
  return address;
}

void check(Result result, const char* call) {
  if (result == Result::Success) return;
  if (result == Result::OutOfMemory) throw std::bad_alloc();
  fail<DeviceError>("{} failed: {} ({})", call, describe(result, "cuGetErrorString"),
                    describe(result, "cuGetErrorName"));
}

const Driver& driver() {
  if (forked) refuse_fork();
  static const Driver calls = start_driver();
  return calls;
}

}  // namespace trivet::runtime::cu
