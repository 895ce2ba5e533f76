#include "backend/cuda/nvrtc.h"

#include <dlfcn.h>

#include <array>
#include <filesystem>

#include "backend/cuda/source.h"
#include "support/log.h"

namespace trivet::cuda {
namespace {

namespace fs = std::filesystem;

/// `griddepcontrol` begins there.
constexpr int first_to_start_early = 90;

/// The loader's own search comes first, then the toolkit, then NVIDIA's wheels beside ours.
std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders{""};
  const char* home = std::getenv("CUDA_HOME");
  const fs::path toolkit = home != nullptr && *home != '\0' ? home : "/usr/local/cuda";
  folders.insert(folders.end(), {toolkit / "lib64", toolkit / "lib"});
  Dl_info self{};
  invariant(dladdr(reinterpret_cast<void*>(&library_folders), &self) != 0,
            "libtrivet cannot find itself");
  for (fs::path above = fs::path(self.dli_fname).parent_path(); above.has_relative_path();
       above = above.parent_path()) {
    folders.insert(folders.end(), {above / "nvidia/cu13/lib", above / "nvidia/cuda_nvrtc/lib"});
  }
  return folders;
}

void* open_library() {
  for (const fs::path& folder : library_folders()) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
      if (void* library = dlopen((folder / name).c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
    }
  }
  fail<DeviceError>(
      "compiling for CUDA needs NVRTC (libnvrtc.so.13 or libnvrtc.so.12), which was not found: "
      "install \"trivet[cuda]\" with pip, or set CUDA_HOME to a CUDA toolkit");
}

/// The part of nvrtc.h that is used. Each function returns 0, or the number of an error.
class Nvrtc {
  /// Converts to whichever function it initialises.
  struct Symbol {
    void* address;
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  Symbol find(const char* name) const {
    void* address = dlsym(library_, name);
    require<DeviceError>(address != nullptr, "this NVRTC has no {}", name);
    return {address};
  }

  void* library_ = open_library();

 public:
  using Program = void*;
  static constexpr int invalid_option = 5;

  /// Something that a program has, such as its log.
  struct Text {
    int (*size)(Program, size_t*);
    int (*get)(Program, char*);
  };

  int (*create)(Program*, const char* source, const char* name, int headers, const char* const*,
                const char* const*) = find("nvrtcCreateProgram");
  int (*compile)(Program, int count, const char* const* options) = find("nvrtcCompileProgram");
  int (*destroy)(Program*) = find("nvrtcDestroyProgram");
  const char* (*describe)(int) = find("nvrtcGetErrorString");
  Text log{find("nvrtcGetProgramLogSize"), find("nvrtcGetProgramLog")};
  Text cubin{find("nvrtcGetCUBINSize"), find("nvrtcGetCUBIN")};
  Text ptx{find("nvrtcGetPTXSize"), find("nvrtcGetPTX")};

  void check(int status) const {
    if (status != 0) fail<DeviceError>("NVRTC failed with {}", describe(status));
  }

  std::string read(Program program, const Text& text) const {
    size_t size = 0;
    check(text.size(program, &size));
    std::string bytes(size, '\0');
    check(text.get(program, bytes.data()));
    return bytes;
  }

  /// Without the 0 that ends it.
  std::string read_string(Program program, const Text& text) const {
    std::string bytes = read(program, text);
    if (bytes.ends_with('\0')) bytes.pop_back();
    return bytes;
  }
};

}  // namespace

KernelCode compile(const loop::Kernel& kernel, const Gpu& gpu) {
  static const Nvrtc nvrtc;
  const std::string source = source_of(kernel);
  Nvrtc::Program program = nullptr;
  nvrtc.check(nvrtc.create(&program, (std::string(prelude()) + source).c_str(),
                           (kernel.name + ".cu").c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<Nvrtc::Program, int (*)(Nvrtc::Program*)> owner(&program, nvrtc.destroy);

  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", gpu.capability);
  // As on a CPU, denormals are flushed, and only a MulAdd is fused.
  const auto options =
      std::to_array({architecture.c_str(), "--std=c++17", "--ftz=true", "--fmad=false",
                     "--disable-warnings", "--ptxas-options=--verbose"});
  const int status = nvrtc.compile(program, static_cast<int>(options.size()), options.data());
  const std::string log = nvrtc.read_string(program, nvrtc.log);
  if (debugging(Debug::Code)) debug_print(source + log);
  require<DeviceError>(status != Nvrtc::invalid_option, "this NVRTC cannot compile for sm_{}: {}",
                       gpu.capability, log.substr(0, log.find('\n')));
  if (status != 0)
    bug(fmt::format("NVRTC refuses {} ({}): {}", kernel.name, nvrtc.describe(status), log));
  return {.threads = static_cast<uint32_t>(kernel.threads),
          .shared_bytes = static_cast<uint32_t>(kernel.shared_bytes),
          .starts_early = gpu.capability >= first_to_start_early,
          .cubin = nvrtc.read(program, nvrtc.cubin),
          .ptx = nvrtc.read_string(program, nvrtc.ptx)};
}

}  // namespace trivet::cuda
