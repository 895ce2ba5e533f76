#include "backend/cuda/codegen/nvrtc_library.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "support/error.h"

namespace trivet::cuda {
namespace {

namespace fs = std::filesystem;

std::optional<SharedLibrary> open_library(const fs::path& file) try {
  return SharedLibrary(file);
} catch (const DeviceError&) {
  return std::nullopt;
}

fs::path file_of(auto* function) { return file_of_code(reinterpret_cast<void*>(function)); }

/// The loader's own search comes first, then the toolkit, then NVIDIA's wheels beside ours.
std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders{""};
  const char* home = std::getenv("CUDA_HOME");
  const fs::path toolkit = home != nullptr && *home != '\0' ? home : "/usr/local/cuda";
  folders.insert(folders.end(), {toolkit / "lib64", toolkit / "lib"});
  for (fs::path above = file_of(&library_folders).parent_path(); above.has_relative_path();
       above = above.parent_path()) {
    folders.insert(folders.end(), {above / "nvidia/cu13/lib", above / "nvidia/cuda_nvrtc/lib"});
  }
  return folders;
}

/// Version 12 comes first, since its code runs with every driver, and that of 13 only from 580 on.
std::vector<fs::path> candidates() {
  std::vector<fs::path> files;
  for (const char* name : {"libnvrtc.so.12", "libnvrtc.so.13"}) {
    for (const fs::path& folder : library_folders()) files.push_back(folder / name);
  }
  return files;
}

/// NVRTC asks the loader for this by its name alone, and 13.0 has no run path that leads to it.
/// The loader knows the name once the library is open.
SharedLibrary open_builtins(const Nvrtc& nvrtc) {
  const int version = nvrtc.version();
  const fs::path name =
      fmt::format("libnvrtc-builtins.so.{}.{}", version / 1000, version % 1000 / 10);
  const fs::path link = file_of(nvrtc.compile);
  std::error_code ignored;
  const fs::path file = fs::canonical(link, ignored);
  for (const fs::path& folder : {file.parent_path(), link.parent_path(), fs::path()}) {
    if (std::optional<SharedLibrary> found = open_library(folder / name)) return std::move(*found);
  }
  fail<DeviceError>("{} lacks its {}", quote(link.string()), name.string());
}

const Nvrtc* search(int capability) {
  std::set<std::string> faults;
  for (const fs::path& file : candidates()) {
    try {
      if (auto library = open_library(file)) return new Nvrtc(std::move(*library), capability);
    } catch (const DeviceError& error) {
      faults.insert(error.what());
    }
  }
  if (faults.empty()) faults.insert("neither libnvrtc.so.12 nor libnvrtc.so.13 was found");
  fail<DeviceError>(
      "no NVRTC here can compile for sm_{}: {}. To get one, install \"trivet[cuda]\" with pip, or "
      "set CUDA_HOME to a CUDA toolkit",
      capability, fmt::join(faults, "; "));
}

}  // namespace

Nvrtc::Nvrtc(SharedLibrary library, int capability) : library_(std::move(library)) {
  require<DeviceError>(knows(capability), "{} does not know that architecture",
                       quote(file_of(compile).string()));
  builtins_ = open_builtins(*this);
}

const Nvrtc& Nvrtc::open(int capability) {
  static std::mutex mutex;
  // Never destroyed, like what it holds: another thread may still compile as the process ends.
  static auto& opened = *new std::map<int, const Nvrtc*>;
  const std::scoped_lock lock(mutex);
  if (!opened.contains(capability)) opened.emplace(capability, search(capability));
  return *opened.at(capability);
}

Nvrtc::Symbol Nvrtc::find(const char* name) const {
  void* address = library_.find(name);
  require<DeviceError>(address != nullptr, "one that was found lacks {}", name);
  return {address};
}

int Nvrtc::version() const {
  int major = 0;
  int minor = 0;
  check(get_version(&major, &minor));
  return (1000 * major) + (10 * minor);
}

bool Nvrtc::knows(int capability) const {
  int count = 0;
  check(count_architectures(&count));
  std::vector<int> known(count);
  check(get_architectures(known.data()));
  return std::ranges::count(known, capability) > 0;
}

void Nvrtc::check(int status) const {
  if (status != 0) fail<DeviceError>("NVRTC failed with {}", describe(status));
}

std::string Nvrtc::read(Program program, const Text& text) const {
  size_t size = 0;
  check(text.size(program, &size));
  std::string bytes(size, '\0');
  check(text.get(program, bytes.data()));
  return bytes;
}

std::string Nvrtc::read_string(Program program, const Text& text) const {
  std::string bytes = read(program, text);
  if (bytes.ends_with('\0')) bytes.pop_back();
  return bytes;
}

}  // namespace trivet::cuda
