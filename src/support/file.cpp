#include "support/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <system_error>

#include "support/error.h"

namespace trivet {
namespace {

[[noreturn]] void fail_on(std::string_view action, const std::string& path, int code = errno) {
  throw FileError(
      fmt::format("cannot {} {}: {}", action, quote(path), std::generic_category().message(code)),
      code);
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : fd_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }
  int get() const { return fd_; }

 private:
  int fd_;
};

/// The name that a new file must be renamed to, so that symbolic links stay links. There is none
/// for a device, a pipe or an open descriptor such as /dev/stdout: those can only be written to.
std::optional<std::string> file_to_replace(const std::string& path) {
  namespace fs = std::filesystem;
  constexpr int max_links = 40;
  std::error_code ignored;
  if (fs::is_other(path, ignored)) return std::nullopt;
  fs::path name = path;
  for (int links = 0; fs::is_symlink(name, ignored); ++links) {
    if (links == max_links) fail_on("write", path, ELOOP);
    if (fs::canonical(name.parent_path(), ignored).string().starts_with("/proc/"))
      return std::nullopt;
    name = name.parent_path() / fs::read_symlink(name, ignored);
  }
  return name;
}

/// What a clone has in place of a large file, until that is fetched.
bool is_lfs_pointer(std::string_view content) {
  constexpr size_t longest = 1024;  // Its format's limit. A larger file is not paged in to look.
  return content.size() < longest && content.starts_with("version https://git-lfs");
}

}  // namespace

SharedBytes map_file(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_on("open", path);
  if (!S_ISREG(status.st_mode)) fail_on("read", path, S_ISDIR(status.st_mode) ? EISDIR : ESPIPE);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data == MAP_FAILED) fail_on("map", path);
  const std::shared_ptr<void> mapping(data, [size](void* start) { munmap(start, size); });
  require(!is_lfs_pointer({static_cast<const char*>(data), size}),
          "{} is a Git LFS pointer, and not the file itself: fetch that with `git lfs pull`",
          quote(path));
  return {{static_cast<const std::byte*>(data), size}, mapping};
}

void replace_file(const std::string& path, const std::function<void(const std::string&)>& write) {
  const std::optional<std::string> target = file_to_replace(path);
  if (!target) {
    write(path);
    return;
  }
  static std::atomic<int> serial;
  const std::string temporary = fmt::format("{}.{}-{}.tmp", *target, getpid(), serial++);
  if (Descriptor(temporary, O_WRONLY | O_CREAT | O_EXCL).get() < 0) fail_on("write", path);
  try {
    write(temporary);
    if (std::rename(temporary.c_str(), target->c_str()) != 0) fail_on("write", path);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

void write_file(const std::string& path, std::span<const std::byte> bytes) {
  replace_file(path, [&](const std::string& temporary) {
    const Descriptor file(temporary, O_WRONLY | O_APPEND);
    if (file.get() < 0) fail_on("write", path);
    while (!bytes.empty()) {
      const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail_on("write", path);
      if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
    }
  });
}

}  // namespace trivet
