// Loading machine code from memory.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

namespace trivet::runtime {

class SharedLibrary {
 public:
  /// Keeps no descriptor open. Throws DeviceError if the system will not load it.
  explicit SharedLibrary(std::span<const std::byte> image);

  /// Throws ModelError if there is no such symbol.
  void* find(const std::string& name) const;

 private:
  std::unique_ptr<void, int (*)(void*)> library_;
};

}  // namespace trivet::runtime
