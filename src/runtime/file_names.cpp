#include "runtime/file_names.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "support/error.h"

namespace trivet {

bool claims_checked_format(const std::string& path) {
  static constexpr std::array formats{".onnx",        ".ort",  ".pb",  ".json", ".params",
                                      ".safetensors", ".gguf", ".npy", ".npz",  ".txt"};
  if (has_ending(path, ".trivet") || has_ending(path, ".so")) return false;
  // Anywhere in the name, since downloads get names such as "model.onnx.1".
  const char* name = path.c_str() + (path.rfind('/') + 1);
  return std::ranges::any_of(
      formats, [&](const char* format) { return strcasestr(name, format) != nullptr; });
}

void check_name_allows_artifact(const std::string& path) {
  require<InputError>(!claims_checked_format(path),
                      "{} cannot be an artifact, since its name is that of a file without machine "
                      "code. Compile a model's source, and end an artifact's name in .trivet",
                      quote(path));
}

}  // namespace trivet
