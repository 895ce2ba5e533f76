#include "runtime/mapped_artifact.h"

#include <algorithm>
#include <mutex>

#include "format/artifact.h"
#include "platform/pages.h"
#include "support/error.h"

namespace trivet::runtime {

MappedArtifact::MappedArtifact(std::string path) : path_(std::move(path)) {
  // Where the file system can, what comes from disk then arrives as huge pages, which are mapped
  // at a stroke. The system lines up large mappings with the file, so no section needs to be.
  request_huge_pages(bytes());
  const std::span header = bytes().first(std::min(bytes().size(), header_bytes()));
  header_.assign(header.begin(), header.end());
}

void MappedArtifact::detach() const {
  if (is_attached_) {
    const std::scoped_lock lock(detaching_);
    if (is_attached_) {
      replace_with_copy(bytes());
      is_lost_ = file_.has_changed() && !is_as_loaded();
      is_attached_ = false;
    }
  }
  require(!is_lost_ && !file_.was_cut_short(),
          "{} was written over while its model was loaded: load it again. To update an artifact "
          "that is in use, rename a new file to its name, as save does",
          quote(path_));
}

/// A file that was only renamed, touched or closed behind our back still is.
bool MappedArtifact::is_as_loaded() const try {
  if (!std::ranges::equal(bytes().first(header_.size()), header_)) return false;
  check_all_sections(bytes());
  return true;
} catch (const ModelError&) {
  return false;
}

}  // namespace trivet::runtime
