#include "frontend/companion.h"

#include <strings.h>

#include <algorithm>
#include <filesystem>

#include "support/error.h"

namespace trivet {
namespace {

namespace fs = std::filesystem;

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

bool has_ending(std::string_view name, std::string_view ending) {
  return name.size() >= ending.size() &&
         strncasecmp(name.end() - ending.size(), ending.begin(), ending.size()) == 0;
}

std::string companion_file(const std::string& model, std::string_view location,
                           std::string_view what) {
  const fs::path relative = fs::path(location).lexically_normal();
  require(!location.empty() && location.find('\0') == std::string_view::npos,
          "{} has the location {}", what, quote(location));
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  const fs::path file = fs::weakly_canonical(folder / relative, error);
  require(!error, "cannot find {} {}: {}", what, quote(location), error.message());
  // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
  const fs::path blobs = fs::canonical(model, error).parent_path();
  require(relative.is_relative() && *relative.begin() != ".." &&
              (is_inside(file, folder) || file.parent_path() == blobs),
          "{} {} is outside the model's folder", what, quote(location));
  return file;
}

}  // namespace trivet
