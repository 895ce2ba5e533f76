#include "driver/cache.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <list>
#include <mutex>

#include "driver/cache_key.h"
#include "runtime/artifact.h"
#include "support/error.h"
#include "support/file.h"
#include "support/log.h"

namespace trivet {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int64_t memory_limit() {
  const std::string_view text = environment("TRIVET_CACHE_MB");
  uint32_t mebibytes = 1024;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), mebibytes);
  require<InputError>(text.empty() || (error == std::errc() && end == text.end()),
                      "TRIVET_CACHE_MB is {}, and should be a number of MiB", quote(text));
  return int64_t{mebibytes} << 20;
}

/// The artifacts that were used last, as many as fit.
class Recent {
 public:
  std::optional<SharedBytes> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::first);
    if (found == entries_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found);
    return found->second;
  }

  void keep(const std::string& key, const SharedBytes& artifact) {
    constexpr size_t max_entries = 64;
    const int64_t limit = memory_limit();
    if (std::ssize(artifact.bytes) > limit) return;
    const std::scoped_lock lock(mutex_);
    entries_.remove_if([&](const Entry& entry) { return entry.first == key; });
    entries_.emplace_front(key, artifact);
    while (entries_.size() > max_entries || bytes() > limit) entries_.pop_back();
  }

  void count(bool hit) {
    const std::scoped_lock lock(mutex_);
    ++(hit ? hits_ : misses_);
  }

  CacheInfo info() {
    const std::scoped_lock lock(mutex_);
    return {hits_, misses_, std::ssize(entries_), bytes(), memory_limit()};
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    entries_.clear();
    hits_ = misses_ = 0;
  }

 private:
  using Entry = std::pair<std::string, SharedBytes>;

  int64_t bytes() const {
    int64_t total = 0;
    for (const auto& [key, artifact] : entries_) total += std::ssize(artifact.bytes);
    return total;
  }

  std::mutex mutex_;
  std::list<Entry> entries_;
  int64_t hits_ = 0;
  int64_t misses_ = 0;
};

Recent& recent() {
  static Recent instance;
  return instance;
}

std::optional<SharedBytes> read_intact(const std::string& path) try {
  SharedBytes file = map_file(path);
  check_all_sections(file.bytes);
  return file;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

CacheEntry::CacheEntry(const Graph& graph, const std::vector<Target>& targets,
                       const CompileOptions& options) {
  if (!options.cache || debugging(Debug::Passes))
    return;  // Whoever debugs wants to see the passes.
  const std::string folder = cache_folder(options);
  if (folder.empty() && constant_bytes(graph) >= memory_limit()) return;
  key_ = cache_key(graph, targets, Settings::of(options));
  if (!folder.empty()) path_ = std::filesystem::path(folder) / (key_ + ".trivet");
}

std::optional<SharedBytes> CacheEntry::find() const {
  if (key_.empty()) return std::nullopt;
  std::optional<SharedBytes> found = recent().find(key_);
  std::error_code ignored;
  if (found && !path_.empty() && !std::filesystem::exists(path_, ignored)) keep(*found);
  if (!found && !path_.empty()) found = read_intact(path_);
  recent().count(found.has_value());
  return found;
}

void CacheEntry::keep(const SharedBytes& artifact) const {
  if (key_.empty()) return;
  recent().keep(key_, artifact);
  if (path_.empty()) return;
  std::error_code ignored;  // Writing will say what is wrong.
  std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), ignored);
  write_file(path_, artifact.bytes);  // Whole or not at all, so writers need no lock.
}

std::string cache_folder(const CompileOptions& options) {
  return options.cache_dir.empty() ? std::string(environment("TRIVET_CACHE_DIR"))
                                   : options.cache_dir;
}

CacheInfo cache_info() { return recent().info(); }
void clear_cache() { recent().clear(); }

}  // namespace trivet
