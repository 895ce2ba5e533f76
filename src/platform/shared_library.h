// Loading machine code.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace trivet {

/// Is unloaded when it ends. One that has threads or state of its own is best never ended.
class SharedLibrary {
 public:
  /// A bare name is looked for where the system's loader looks. Throws DeviceError, with the
  /// loader's reason.
  explicit SharedLibrary(const std::filesystem::path& file);
  /// From a file's content. Keeps no descriptor open. Throws DeviceError.
  explicit SharedLibrary(std::span<const std::byte> image);

  /// Null if there is no such symbol.
  void* find(const char* name) const;

 private:
  std::unique_ptr<void, int (*)(void*)> library_;
};

/// The file of the library or the program that holds this code.
std::filesystem::path file_of_code(const void* address);

/// Takes the read-only parts of that library out of this process's memory, until they are read
/// again.
void evict_library(const void* address);

}  // namespace trivet
