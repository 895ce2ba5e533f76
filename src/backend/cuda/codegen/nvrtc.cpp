#include "backend/cuda/codegen/nvrtc.h"

#include <memory>
#include <new>
#include <vector>

#include "backend/cuda/codegen/nvrtc_library.h"
#include "backend/cuda/codegen/source.h"
#include "support/log.h"

namespace trivet::cuda {
namespace {

/// `griddepcontrol` begins there.
constexpr int first_to_start_early = 90;

/// From this version on, NVRTC starts the driver for its cache, and then no child of the process
/// can use a GPU. Earlier ones refuse the option.
constexpr int first_with_cache = 12090;

constexpr int out_of_memory = 1;
constexpr int wrong_source = 6;

int run(const Nvrtc& nvrtc, Nvrtc::Program program, const Gpu& gpu) {
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", gpu.capability);
  // As on a CPU, denormals are kept, and only a MulAdd is fused.
  std::vector options{architecture.c_str(), "--std=c++17",        "--ftz=false",
                      "--fmad=false",       "--disable-warnings", "--ptxas-options=--verbose"};
  if (nvrtc.version() >= first_with_cache) options.push_back("--no-cache");
  return nvrtc.compile(program, static_cast<int>(options.size()), options.data());
}

}  // namespace

int nvrtc_version(const Gpu& gpu) { return Nvrtc::open(gpu.capability).version(); }

KernelCode compile(const loop::Kernel& kernel, const Gpu& gpu) {
  const Nvrtc& nvrtc = Nvrtc::open(gpu.capability);
  const std::string source = source_of(kernel);
  Nvrtc::Program program = nullptr;
  nvrtc.check(nvrtc.create(&program, (std::string(prelude()) + source).c_str(),
                           (kernel.name + ".cu").c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<Nvrtc::Program, int (*)(Nvrtc::Program*)> owner(&program, nvrtc.destroy);

  const int status = run(nvrtc, program, gpu);
  const std::string log = nvrtc.read_string(program, nvrtc.log);
  if (debugging(Debug::Code)) debug_print(source + log);
  if (status == out_of_memory) throw std::bad_alloc();
  if (status == wrong_source) bug(fmt::format("NVRTC refuses {}: {}", kernel.name, log));
  require<DeviceError>(status == 0, "NVRTC failed with {}: {}", nvrtc.describe(status), log);
  return {.threads = static_cast<uint32_t>(kernel.threads),
          .shared_bytes = static_cast<uint32_t>(kernel.shared_bytes),
          .starts_early = gpu.capability >= first_to_start_early,
          .cubin = nvrtc.read(program, nvrtc.cubin),
          .ptx = nvrtc.read_string(program, nvrtc.ptx)};
}

}  // namespace trivet::cuda
