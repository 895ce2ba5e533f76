#include "frontend/external_data.h"

#include <algorithm>
#include <filesystem>

#include "support/error.h"

namespace trivet {
namespace {

namespace fs = std::filesystem;

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// In the Hugging Face hub's cache, a file of CACHE/models--NAME/snapshots/REVISION is a link into
/// CACHE/models--NAME/blobs, and from there may lead on into CACHE/blobs, which all models share.
bool is_blob_of(const fs::path& file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    const fs::path repository = folder.parent_path();
    if (folder.filename() != "snapshots" ||
        repository.filename().native().find("--") == std::string::npos)
      continue;
    const fs::path shared = repository.parent_path() / "blobs";
    std::error_code ignored;
    if (file.parent_path() == repository / "blobs" ||
        (is_inside(file, shared) && fs::exists(shared / ".huggingface-shared-blobs", ignored)))
      return true;
  }
  return false;
}

}  // namespace

std::string external_data_file(const std::string& model, std::string_view location,
                               std::string_view what) {
  const fs::path relative = fs::path(location).lexically_normal();
  require(!location.empty() && location.find('\0') == std::string_view::npos,
          "{} has the location {}", what, quote(location));
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  const fs::path file = fs::weakly_canonical(folder / relative, error);
  require(!error, "cannot find {} {}: {}", what, quote(location), error.message());
  // A model that is a link has a second folder, where it really lies.
  const fs::path real = fs::canonical(model, error).parent_path();
  require(relative.is_relative() && *relative.begin() != ".." &&
              (is_inside(file, folder) || file.parent_path() == real || is_blob_of(file, folder)),
          "{} {} is outside the model's folder", what, quote(location));
  return file;
}

}  // namespace trivet
