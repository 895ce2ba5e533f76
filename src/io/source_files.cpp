#include "io/source_files.h"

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

void check_sources() {
  if (innermost == nullptr) return;
  for (const auto& file : innermost->files) {
    require(!file->has_changed(), "{} changed while it was being read: try again once it is whole",
            quote(file->path()));
  }
}

}  // namespace trivet
