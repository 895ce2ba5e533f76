#include "platform/shared_library.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "platform/pages.h"
#include "support/error.h"

namespace trivet {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

[[noreturn]] void fail_to_load(std::string_view reason) {
  fail<DeviceError>("cannot load the model's machine code: {}", reason);
}

[[noreturn]] void fail_to_load(int code) { fail_to_load(std::generic_category().message(code)); }

File memory_file(std::span<const std::byte> content) {
  const int descriptor = memfd_create("trivet-kernels", MFD_CLOEXEC);
  if (descriptor < 0) fail_to_load(errno);
  File file(fdopen(descriptor, "w"), std::fclose);
  if (!file) {
    close(descriptor);
    throw std::bad_alloc();
  }
  if (std::fwrite(content.data(), 1, content.size(), file.get()) != content.size() ||
      std::fflush(file.get()) != 0) {
    fail_to_load(errno);
  }
  return file;
}

/// `dlopen` gives the library that it has under a path, without opening the file, and descriptors
/// are reused. So the path also spells the file's inode, in steps that lead nowhere.
std::string unique_path(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail_to_load(errno);
  std::string steps;
  for (auto bits = status.st_ino; bits != 0; bits /= 2) steps += bits % 2 == 1 ? "./" : "/";
  return fmt::format("/proc/self/fd/{}{}", steps, descriptor);
}

}  // namespace

SharedLibrary::SharedLibrary(const std::filesystem::path& file)
    : library_(dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL), dlclose) {
  if (!library_) throw DeviceError(dlerror());
}

SharedLibrary::SharedLibrary(std::span<const std::byte> image) : library_(nullptr, dlclose) {
  const File file = memory_file(image);
  library_.reset(dlopen(unique_path(fileno(file.get())).c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!library_) fail_to_load(dlerror());
}

void* SharedLibrary::find(const char* name) const { return dlsym(library_.get(), name); }

std::filesystem::path file_of_code(const void* address) {
  Dl_info found{};
  invariant(dladdr(address, &found) != 0, "the loader does not know this code");
  return found.dli_fname;
}

void evict_library(const void* address) {
  Dl_info found{};
  invariant(dladdr(address, &found) != 0, "the loader does not know this code");
  const auto visit = [](dl_phdr_info* library, size_t, void* base) {
    if (library->dlpi_addr != reinterpret_cast<uintptr_t>(base)) return 0;
    for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
      const size_t before = segment.p_vaddr % sysconf(_SC_PAGESIZE);
      evict({static_cast<std::byte*>(base) + segment.p_vaddr - before, before + segment.p_filesz});
    }
    return 1;
  };
  dl_iterate_phdr(visit, found.dli_fbase);
}

}  // namespace trivet
