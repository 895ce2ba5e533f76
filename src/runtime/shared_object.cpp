#include "runtime/shared_object.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "support/error.h"

namespace trivet::runtime {
namespace {

[[noreturn]] void fail_to_load(std::string_view reason) {
  fail<DeviceError>("cannot load the model's machine code: {}", reason);
}

[[noreturn]] void fail_to_load(int code) { fail_to_load(std::generic_category().message(code)); }

FILE* open_memory_file() {
  const int descriptor = memfd_create("trivet-kernels", MFD_CLOEXEC);
  if (descriptor < 0) fail_to_load(errno);
  FILE* file = fdopen(descriptor, "w");
  if (file == nullptr) {
    close(descriptor);
    throw std::bad_alloc();
  }
  return file;
}

}  // namespace

SharedObject::SharedObject(std::span<const std::byte> image)
    : file_(open_memory_file(), std::fclose), library_(nullptr, dlclose) {
  if (std::fwrite(image.data(), 1, image.size(), file_.get()) != image.size() ||
      std::fflush(file_.get()) != 0) {
    fail_to_load(errno);
  }
  const std::string path = fmt::format("/proc/self/fd/{}", fileno(file_.get()));
  library_.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!library_) fail_to_load(dlerror());
}

void* SharedObject::find(const std::string& name) const {
  void* address = dlsym(library_.get(), name.c_str());
  if (address == nullptr) fail("the artifact's machine code lacks the kernel {}", quote(name));
  return address;
}

}  // namespace trivet::runtime
