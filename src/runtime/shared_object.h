// Loading machine code from memory.
#pragma once

#include <cstddef>
#include <cstdio>
#include <memory>
#include <span>
#include <string>

namespace trivet::runtime {

class SharedObject {
 public:
  /// Throws DeviceError if the system will not load it.
  explicit SharedObject(std::span<const std::byte> image);

  /// Throws ModelError if there is no such symbol.
  void* find(const std::string& name) const;

 private:
  // glibc knows libraries by path, so the file must outlast the library. Were its descriptor
  // reused, opening /proc/self/fd/N would return this code for another model.
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  std::unique_ptr<void, int (*)(void*)> library_;
};

}  // namespace trivet::runtime
