#include "platform/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <random>
#include <system_error>
#include <utility>

#include "platform/pages.h"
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
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

FileStamp stamp_of(const struct stat& status) {
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size,
          nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

/// A regular file, open for reading.
struct Input {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit Input(const std::string& path) : file(path, O_RDONLY | O_NONBLOCK) {
    if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_on("open", path);
    if (!S_ISREG(status.st_mode)) fail_on("read", path, S_ISDIR(status.st_mode) ? EISDIR : ESPIPE);
  }

  SharedBytes map(const std::string& path) const {
    const auto size = static_cast<size_t>(status.st_size);
    if (size == 0) return {};
    void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (data == MAP_FAILED) fail_on("map", path);
    const std::shared_ptr<void> mapping(data, [size](void* start) { munmap(start, size); });
    return {{static_cast<const std::byte*>(data), size}, mapping};
  }

  Descriptor file;
  struct stat status{};
};

/// The sources that this process has read, by whatever name. It takes no lock, which a fork could
/// leave held.
class Sources {
 public:
  void add(const std::string& path) {
    const std::optional<FileStamp> stamp = identify(path);
    if (!stamp || contains(path)) return;
    auto* entry = new Entry{*stamp, first_};
    while (!first_.compare_exchange_weak(entry->next, entry)) continue;
  }

  bool contains(const std::string& path) const {
    const std::optional<FileStamp> stamp = identify(path);
    const Entry* entry = first_;
    while (entry != nullptr && entry->stamp != stamp) entry = entry->next;
    return entry != nullptr;
  }

 private:
  struct Entry {
    FileStamp stamp;
    Entry* next;
  };

  /// The size and the time of writing tell a file from a later one with its inode.
  static std::optional<FileStamp> identify(const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return std::nullopt;
    status.st_ctim = {};  // A new name or mode makes no other file of it.
    return stamp_of(status);
  }

  std::atomic<Entry*> first_ = nullptr;
};

constinit Sources sources;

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

void write_all(const Descriptor& file, std::span<const std::byte> bytes, const std::string& path) {
  if (file.get() < 0) fail_on("write", path);
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_on("write", path);
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
}

/// A new file that takes the place of `target` only once it is whole. Where the file system allows,
/// it has no name until then, so that a process that is killed leaves nothing behind.
class Draft {
 public:
  /// Errors speak of `shown`.
  Draft(std::string target, std::string shown)
      : target_(std::move(target)), shown_(std::move(shown)) {
    file_ = std::make_unique<Descriptor>(beside_target("."), O_WRONLY | O_TMPFILE);
    if (file_->get() >= 0 && access(descriptor_path().c_str(), F_OK) == 0) return;
    file_ = std::make_unique<Descriptor>(name_, O_WRONLY | O_CREAT | O_EXCL);
    is_named_ = file_->get() >= 0;
    check(is_named_);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (is_named_) unlink(name_.c_str());
  }

  const Descriptor& file() const { return *file_; }

  void publish() {
    if (struct stat earlier{}; stat(target_.c_str(), &earlier) == 0) {
      fchmod(file_->get(), earlier.st_mode & ACCESSPERMS);  // Not every file system has modes.
      check(fsync(file_->get()) == 0 || errno == EINVAL);   // A power cut must not cost both files.
    }
    check(close(dup(file_->get())) == 0);  // A network's file system may only now report its error.
    if (!is_named_) {
      check(linkat(AT_FDCWD, descriptor_path().c_str(), AT_FDCWD, name_.c_str(),
                   AT_SYMLINK_FOLLOW) == 0);
      is_named_ = true;
    }
    check(std::rename(name_.c_str(), target_.c_str()) == 0);
    is_named_ = false;
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) fail_on("write", shown_);
  }
  std::string descriptor_path() const { return fmt::format("/proc/self/fd/{}", file_->get()); }
  std::string beside_target(const std::string& name) const {
    return std::filesystem::path(target_).replace_filename(name);
  }

  std::string target_;
  std::string shown_;
  /// Random, since the processes of two containers that share a folder may have one id.
  std::string name_ = beside_target(fmt::format(".trivet-{:08x}.tmp", std::random_device()()));
  std::unique_ptr<Descriptor> file_;
  bool is_named_ = false;
};

}  // namespace

SharedBytes map_file(const std::string& path) {
  const auto file = std::make_shared<const WatchedFile>(path, WatchedFile::By::Name);
  return {file->bytes(), file};
}

void protect_source(const std::string& path) { sources.add(path); }

SharedBytes read_file(const std::string& path) {
  const Input input(path);
  const auto size = static_cast<size_t>(input.status.st_size);
  const std::shared_ptr<std::byte> memory = allocate_pages(size);
  for (size_t done = 0; done < size;) {
    const ssize_t count = read(input.file.get(), memory.get() + done, size - done);
    if (count < 0 && errno != EINTR) fail_on("read", path);
    require(count != 0, "{} was cut short while it was being read", quote(path));
    done += std::max<ssize_t>(count, 0);
  }
  return {{memory.get(), size}, memory};
}

WatchedFile::WatchedFile(const std::string& path, By by) {
  Input input(path);
  path_ = std::filesystem::absolute(path);
  content_ = input.map(path);
  guard_.emplace(bytes());
  stamp_ = stamp_of(input.status);
  require(!is_lfs_pointer({reinterpret_cast<const char*>(bytes().data()), bytes().size()}),
          "{} is a Git LFS pointer, and not the file itself: fetch that with `git lfs pull`",
          quote(path));
  if (by == By::Descriptor) descriptor_ = input.file.release();
}

// A daemon closes the descriptors that it inherits, and this one may be another file's by now.
WatchedFile::~WatchedFile() {
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) return;
  const FileStamp now = stamp_of(status);
  if (now[0] == stamp_[0] && now[1] == stamp_[1]) close(descriptor_);
}

bool WatchedFile::has_changed() const {
  struct stat status{};
  const bool is_named = descriptor_ < 0;
  if (was_cut_short()) return true;
  if ((is_named ? stat(path_.c_str(), &status) : fstat(descriptor_, &status)) != 0) return true;
  FileStamp now = stamp_of(status);
  // Losing its last name, as in an update by renaming, changes the time and not the content.
  // So does a new mode or link, and a source has no checksums that could tell.
  if (status.st_nlink == 0 || is_named) now.back() = stamp_.back();
  return now != stamp_;
}

void write_file(const std::string& path, std::span<const std::byte> bytes) {
  require<InputError>(!sources.contains(path),
                      "{} was read as part of a model or of its inputs, and would be lost: give "
                      "the output another name",
                      quote(path));
  const std::optional<std::string> target = file_to_replace(path);
  if (!target) {
    write_all(Descriptor(path, O_WRONLY | O_APPEND), bytes, path);
    return;
  }
  Draft draft(*target, path);
  write_all(draft.file(), bytes, path);
  draft.publish();
}

}  // namespace trivet
