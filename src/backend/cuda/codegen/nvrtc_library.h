// Finding NVRTC on this machine, and the part of nvrtc.h that is used.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "platform/shared_library.h"

namespace trivet::cuda {

/// Each function returns 0, or the number of an error.
class Nvrtc {
  /// Converts to whichever function it initialises.
  struct Symbol {
    void* address;
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  Symbol find(const char* name) const;

  SharedLibrary library_;
  std::optional<SharedLibrary> builtins_;

 public:
  using Program = void*;

  /// Something that a program has, such as its log.
  struct Text {
    int (*size)(Program, size_t*);
    int (*get)(Program, char*);
  };

  /// The first one that knows this architecture, with version 12 before 13. It stays open. Any
  /// thread may call this. Throws DeviceError, with what each one that was found lacks.
  static const Nvrtc& open(int capability);

  /// Throws DeviceError unless it is whole, and knows this architecture.
  Nvrtc(SharedLibrary library, int capability);

  /// Such as 12090, for 12.9.
  int version() const;
  bool knows(int capability) const;

  void check(int status) const;
  std::string read(Program program, const Text& text) const;

  /// Without the 0 that ends it.
  std::string read_string(Program program, const Text& text) const;

  int (*get_version)(int* major, int* minor) = find("nvrtcVersion");
  int (*count_architectures)(int*) = find("nvrtcGetNumSupportedArchs");
  int (*get_architectures)(int*) = find("nvrtcGetSupportedArchs");
  int (*create)(Program*, const char* source, const char* name, int headers, const char* const*,
                const char* const*) = find("nvrtcCreateProgram");
  int (*compile)(Program, int count, const char* const* options) = find("nvrtcCompileProgram");
  int (*destroy)(Program*) = find("nvrtcDestroyProgram");
  const char* (*describe)(int) = find("nvrtcGetErrorString");
  Text log{find("nvrtcGetProgramLogSize"), find("nvrtcGetProgramLog")};
  Text cubin{find("nvrtcGetCUBINSize"), find("nvrtcGetCUBIN")};
  Text ptx{find("nvrtcGetPTXSize"), find("nvrtcGetPTX")};
};

}  // namespace trivet::cuda
