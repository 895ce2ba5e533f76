#include "driver/cache.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "driver/cache_key.h"
#include "platform/fork_safe_mutex.h"
#include "support/error.h"
#include "support/log.h"

namespace trivet {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int64_t limit_from(const char* variable, uint32_t mebibytes) {
  const std::string_view text = environment(variable);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), mebibytes);
  require<InputError>(text.empty() || (error == std::errc() && end == text.end()),
                      "{} is {}, and should be a number of MiB", variable, quote(text));
  return int64_t{mebibytes} << 20;
}

/// Room for code and small weights. Large weights go with their models.
int64_t memory_limit() { return limit_from("TRIVET_CACHE_MB", 16); }
int64_t folder_limit() { return limit_from("TRIVET_CACHE_DIR_MB", 16 << 10); }

/// Larger weights take long to hash, and are seldom compiled twice by one process.
constexpr int64_t most_hashed_bytes = 1 << 30;

/// Knows each artifact for as long as anything holds it, and itself holds the last few that fit.
class InMemory {
 public:
  std::optional<SharedBytes> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = known_.find(key);
    if (found == known_.end()) return std::nullopt;
    SharedBytes artifact{found->second.bytes, found->second.owner.lock()};
    return artifact.owner ? std::optional(std::move(artifact)) : std::nullopt;
  }

  void keep(const std::string& key, const SharedBytes& artifact) {
    constexpr size_t max_entries = 64;
    const int64_t limit = memory_limit();
    const std::scoped_lock lock(mutex_);
    std::erase_if(known_, [](const auto& entry) { return entry.second.owner.expired(); });
    const WeakBytes earlier = std::exchange(known_[key], {artifact.bytes, artifact.owner});
    held_.remove_if([&](const SharedBytes& it) { return it.bytes.data() == earlier.bytes.data(); });
    if (std::ssize(artifact.bytes) <= limit) held_.push_front(artifact);
    while (held_.size() > max_entries || bytes() > limit) held_.pop_back();
  }

  void count(bool hit) {
    const std::scoped_lock lock(mutex_);
    ++(hit ? hits_ : misses_);
  }

  CacheInfo info() {
    const std::scoped_lock lock(mutex_);
    return {hits_, misses_, std::ssize(held_), bytes(), memory_limit()};
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    known_.clear();
    held_.clear();
    hits_ = misses_ = 0;
  }

 private:
  struct WeakBytes {
    std::span<const std::byte> bytes;
    std::weak_ptr<const void> owner;
  };

  int64_t bytes() const {
    int64_t total = 0;
    for (const SharedBytes& artifact : held_) total += std::ssize(artifact.bytes);
    return total;
  }

  ForkSafeMutex mutex_;
  std::map<std::string, WeakBytes> known_;
  std::list<SharedBytes> held_;  ///< The last to be used is first.
  int64_t hits_ = 0;
  int64_t misses_ = 0;
};

InMemory& in_memory() {
  static InMemory instance;
  return instance;
}

}  // namespace

CacheEntry::CacheEntry(const Graph& graph, const Backends& backends,
                       const CompileOptions& options) {
  if (!options.cache || debugging(Debug::Passes))
    return;  // Whoever debugs wants to see the passes.
  const int64_t most_bytes = std::max(memory_limit(), most_hashed_bytes);
  if (const std::string path = cache_folder(options); !path.empty()) {
    folder_.emplace(path, folder_limit());
  }
  if (folder_ || constant_bytes(graph) < most_bytes) {
    key_ = cache_key(graph, backends, Settings::of(options));
  }
}

std::optional<SharedBytes> CacheEntry::find() const {
  if (key_.empty()) return std::nullopt;
  std::optional<SharedBytes> found = in_memory().find(key_);
  if (found) {
    in_memory().keep(key_, *found);
    if (folder_ && !folder_->touch(key_)) folder_->write(key_, *found);
  } else if (folder_) {
    found = folder_->read(key_);
  }
  in_memory().count(found.has_value());
  return found;
}

void CacheEntry::keep(const SharedBytes& artifact) const {
  if (key_.empty()) return;
  in_memory().keep(key_, artifact);
  if (folder_) folder_->write(key_, artifact);
}

std::string cache_folder(const CompileOptions& options) {
  return options.cache_dir.empty() ? std::string(environment("TRIVET_CACHE_DIR"))
                                   : options.cache_dir;
}

CacheInfo cache_info() { return in_memory().info(); }
void clear_cache() { in_memory().clear(); }

}  // namespace trivet
