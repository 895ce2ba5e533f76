#include "io/source_files.h"

#include <atomic>
#include <utility>

#include "platform/pages.h"
#include "support/error.h"

namespace trivet {
namespace {

thread_local SourceWatch* innermost = nullptr;

}  // namespace

SourceWatch::SourceWatch() : outer(std::exchange(innermost, this)) {}

SourceWatch::~SourceWatch() { innermost = outer; }

SharedBytes read_source_file(const std::string& path) {
  if (innermost == nullptr) {
    return watching_sources([&] { return copy_to_pages(read_source_file(path).bytes); });
  }
  const auto file = std::make_shared<const WatchedFile>(path, WatchedFile::By::Name);
  innermost->files.push_back(file);
  protect_source(path);
  return {file->bytes(), file};
}

std::function<void(int64_t)> make_trimmer() {
  constexpr int64_t interval = 8 << 20;
  const auto files = innermost != nullptr ? innermost->files : decltype(innermost->files)();
  return [files, total = std::make_shared<std::atomic<int64_t>>()](int64_t bytes) {
    if (total->fetch_add(bytes) % interval + bytes < interval) return;
    for (const auto& file : files) evict(file->bytes());
    trim_heap();
  };
}

void check_sources() {
  if (innermost == nullptr) return;
  for (const auto& file : innermost->files) {
    require(!file->has_changed(), "{} changed while it was being read: try again once it is whole",
            quote(file->path()));
  }
}

}  // namespace trivet
