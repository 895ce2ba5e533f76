// A mock for libnvrtc.so, of the version NVRTC_MAJOR.NVRTC_MINOR. Its cubin and its PTX are the
// source itself, under a line such as "// cubin 90 12090", for the mock to emulate.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr int version = (1000 * NVRTC_MAJOR) + (10 * NVRTC_MINOR);
constexpr bool has_cache = version >= 12090;
constexpr int invalid_option = 5;
constexpr int no_builtins = 7;

std::string release() { return std::to_string(NVRTC_MAJOR) + "." + std::to_string(NVRTC_MINOR); }

std::vector<int> architectures() {
  std::vector known{75, 80, 86, 87, 89, 90};
  if (version >= 12090) known.insert(known.end(), {100, 103, 120, 121});
  if (version >= 13000) known.push_back(110);
  return known;
}

void start_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver != nullptr) reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0);
}

struct Program {
  std::string source;
  int capability = 0;

  std::string image(const std::string& kind) const {
    return "// " + kind + " " + std::to_string(capability) + " " + std::to_string(version) +
           "\n// Cuda compilation tools, release " + release() + ", a mock\n" + source;
  }
};

int measure(const std::string& text, size_t* bytes) {
  *bytes = text.size() + 1;
  return 0;
}

int give(const std::string& text, char* to) {
  std::memcpy(to, text.c_str(), text.size() + 1);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = NVRTC_MAJOR;
  *minor = NVRTC_MINOR;
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
  *count = static_cast<int>(architectures().size());
  return 0;
}

int nvrtcGetSupportedArchs(int* to) {
  std::ranges::copy(architectures(), to);
  return 0;
}

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char* const*,
                       const char* const*) {
  *program = new Program{source};
  return 0;
}

int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
  constexpr std::string_view flag = "--gpu-architecture=";
  bool uses_cache = has_cache;
  for (const std::string_view option : std::span(options, count)) {
    if (option.starts_with(flag)) program->capability = std::stoi(&option[option.find('_') + 1]);
    if (option != "--no-cache") continue;
    if (!has_cache) return invalid_option;
    uses_cache = false;
  }
  if (std::ranges::count(architectures(), program->capability) == 0) return invalid_option;
  if (uses_cache) start_driver();
  return dlopen(("libnvrtc-builtins.so." + release()).c_str(), RTLD_NOW) ? 0 : no_builtins;
}

const char* nvrtcGetErrorString(int status) {
  return status == no_builtins ? "no builtins" : "an invalid option";
}

int nvrtcGetProgramLogSize(Program*, size_t* bytes) { return measure("", bytes); }
int nvrtcGetProgramLog(Program*, char* to) { return give("", to); }
int nvrtcGetCUBINSize(Program* it, size_t* bytes) { return measure(it->image("cubin"), bytes); }
int nvrtcGetCUBIN(Program* it, char* to) { return give(it->image("cubin"), to); }
int nvrtcGetPTXSize(Program* it, size_t* bytes) { return measure(it->image("ptx"), bytes); }
int nvrtcGetPTX(Program* it, char* to) { return give(it->image("ptx"), to); }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
