#include "driver/cache_folder.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "format/artifact.h"
#include "platform/file.h"
#include "support/error.h"

namespace trivet {
namespace {

namespace fs = std::filesystem;
using Clock = fs::file_time_type::clock;

/// The names of a kind of file: a fixed number of hexadecimal digits between two texts.
struct NamePattern {
  std::string_view prefix;
  size_t digits;
  std::string_view suffix;

  bool matches(std::string_view name) const {
    return name.size() == prefix.size() + digits + suffix.size() && name.starts_with(prefix) &&
           name.ends_with(suffix) &&
           name.substr(prefix.size(), digits).find_first_not_of("0123456789abcdef") == name.npos;
  }
};

/// The folder may hold the user's files too, even artifacts that are named by a hash.
constexpr NamePattern entry_names{"cached-", 32, ".trivet"};

/// What `write_file` may leave when its process is killed. A live one is written to all the time.
constexpr NamePattern draft_names{".trivet-", 8, ".tmp"};
constexpr std::chrono::hours abandoned_after{1};

struct File {
  fs::path path;
  int64_t bytes;
  fs::file_time_type used;
};

/// The regular files with such names, but for those that another process deletes meanwhile.
std::vector<File> list_files(const fs::path& folder, const NamePattern& names) {
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator it(folder, error); it != end(it); it.increment(error)) {
    if (!names.matches(it->path().filename().string()) || it->is_symlink(error)) continue;
    const auto bytes = static_cast<int64_t>(it->file_size(error));
    if (error) continue;
    const fs::file_time_type used = it->last_write_time(error);
    if (!error) files.push_back({it->path(), bytes, used});
  }
  return files;
}

bool try_to_write(const fs::path& file, const SharedBytes& artifact) try {
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  write_file(file, artifact.bytes);  // Whole or not at all, so writers need no lock.
  return true;
} catch (const FileError&) {
  return false;
}

}  // namespace

std::optional<SharedBytes> CacheFolder::read(const std::string& key) const try {
  touch(key);
  SharedBytes file = read_file(file_of(key));
  check_all_sections(file.bytes);
  return file;
} catch (const Error&) {
  return std::nullopt;
}

void CacheFolder::write(const std::string& key, const SharedBytes& artifact) const {
  // Files get their times from a coarse clock, by which this one could precede an earlier use.
  if (std::ssize(artifact.bytes) <= max_bytes_ && try_to_write(file_of(key), artifact)) touch(key);
  trim();
}

// Many file systems keep no time of access, so that of modification stands for it.
bool CacheFolder::touch(const std::string& key) const {
  std::error_code error;
  fs::last_write_time(file_of(key), Clock::now(), error);
  return error != std::errc::no_such_file_or_directory;
}

fs::path CacheFolder::file_of(const std::string& key) const {
  return path_ / fmt::format("{}{}{}", entry_names.prefix, key, entry_names.suffix);
}

// A process that has a file open keeps it, though it is deleted.
void CacheFolder::trim() const {
  std::error_code error;
  for (const File& draft : list_files(path_, draft_names)) {
    if (draft.used < Clock::now() - abandoned_after) fs::remove(draft.path, error);
  }
  std::vector<File> entries = list_files(path_, entry_names);
  std::ranges::sort(entries, {}, &File::used);
  int64_t total = 0;
  for (const File& entry : entries) total += entry.bytes;
  for (const File& entry : entries) {
    if (total <= max_bytes_) break;
    fs::remove(entry.path, error);
    if (!error) total -= entry.bytes;
  }
}

}  // namespace trivet
