// A stand-in for libnvrtc.so.13. Its cubin and its PTX are the source itself, under a first line
// such as "// cubin 90", for the stand-in driver to give to the emulator.
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace {

struct Program {
  std::string source;
  std::string capability;

  std::string image(const std::string& kind) const {
    return "// " + kind + " " + capability + "\n" + source;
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
  constexpr std::string_view flag = "--gpu-architecture=sm_";
  for (const std::string_view option : std::span(options, count)) {
    if (option.starts_with(flag)) program->capability = option.substr(flag.size());
  }
  return program->capability.empty() ? 1 : 0;
}

const char* nvrtcGetErrorString(int) { return "no architecture was named"; }
int nvrtcGetProgramLogSize(Program*, size_t* bytes) { return measure("", bytes); }
int nvrtcGetProgramLog(Program*, char* to) { return give("", to); }
int nvrtcGetCUBINSize(Program* it, size_t* bytes) { return measure(it->image("cubin"), bytes); }
int nvrtcGetCUBIN(Program* it, char* to) { return give(it->image("cubin"), to); }
int nvrtcGetPTXSize(Program* it, size_t* bytes) { return measure(it->image("ptx"), bytes); }
int nvrtcGetPTX(Program* it, char* to) { return give(it->image("ptx"), to); }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
