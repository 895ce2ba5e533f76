#include "emulator/build.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>

namespace trivet::emulator {
namespace {

namespace fs = std::filesystem;

/// The prelude, and then the kernel.
std::pair<std::string_view, std::string_view> split(std::string_view source) {
  const size_t start = source.rfind("namespace trivet {");
  return {source.substr(0, start), source.substr(start)};
}

std::string joint_source(const std::vector<Kernel*>& kernels) {
  std::string text(split(kernels[0]->source).first);
  for (size_t i = 0; i < kernels.size(); ++i) {
    text += fmt::format(R"(
#define {0} kernel_{1}
{2}
#undef {0}
extern "C" __attribute__((visibility("default")))
void enter_{1}(const trivet::emulator::Machine* given, const unsigned long* words) {{
  machine = given;
  trivet::enter(trivet::kernel_{1}, words);
}}
)",
                        kernels[i]->name, i, split(kernels[i]->source).second);
  }
  return text;
}

}  // namespace

bool can_share_build(const Kernel& a, const Kernel& b) {
  return a.capability == b.capability && split(a.source).first == split(b.source).first;
}

void build(const std::vector<Kernel*>& kernels) {
  // The loader knows libraries by their paths, so none is used twice.
  static int builds = 0;
  std::string folder =
      fs::temp_directory_path() / fmt::format("trivet-emulator-{}-XXXXXX", builds++);
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make " + folder);
  std::ofstream(folder + "/kernels.cpp") << joint_source(kernels);
  // Optimising would take longer than the small cases that run here.
  const std::string command = fmt::format(
      "'{0}' -std=c++17 -O0 -w -pipe -shared -fPIC -nostdlib -fvisibility=hidden -fno-exceptions "
      "-fno-asynchronous-unwind-tables -ffp-contract=off -DCAPABILITY={1} -include '{2}' "
      "'{3}/kernels.cpp' -o '{3}/kernels.so'",
      HOST_COMPILER, kernels[0]->capability, DEVICE_HEADER, folder);
  // NOLINTNEXTLINE(bugprone-command-processor)
  if (std::system(command.c_str()) != 0) throw std::runtime_error("this failed: " + command);
  void* library = dlopen((folder + "/kernels.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  fs::remove_all(folder);
  for (size_t i = 0; i < kernels.size(); ++i)
    kernels[i]->entry = reinterpret_cast<Entry>(dlsym(library, fmt::format("enter_{}", i).c_str()));
}

}  // namespace trivet::emulator
