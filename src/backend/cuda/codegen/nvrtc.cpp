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

int run(const Nvrtc& nvrtc, Nvrtc::Program program, const std::string& target) {
  const std::string architecture = "--gpu-architecture=" + target;
  // As on a CPU, denormals are kept, and only a MulAdd is fused.
  std::vector options{architecture.c_str(), "--std=c++17",        "--ftz=false",
                      "--fmad=false",       "--disable-warnings", "--ptxas-options=--verbose"};
  if (nvrtc.version() >= first_with_cache) options.push_back("--no-cache");
  return nvrtc.compile(program, static_cast<int>(options.size()), options.data());
}

struct Images {
  std::string cubin;
  std::string ptx;
  bool spills;
};

/// The assembler reports on the kernel first, and then on any function that it calls.
bool reports_spills(std::string_view log) {
  const size_t end = log.find(" bytes spill stores");
  return end != std::string_view::npos && !log.substr(0, end).ends_with(" 0");
}

Images build(const Nvrtc& nvrtc, const std::string& name, const std::string& source,
             const std::string& target) {
  Nvrtc::Program program = nullptr;
  nvrtc.check(nvrtc.create(&program, (std::string(prelude()) + source).c_str(),
                           (name + ".cu").c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<Nvrtc::Program, int (*)(Nvrtc::Program*)> owner(&program, nvrtc.destroy);

  const int status = run(nvrtc, program, target);
  const std::string log = nvrtc.read_string(program, nvrtc.log);
  const bool has_cubin = target.starts_with("sm_");
  if (has_cubin && debugging(Debug::Code)) debug_print(source + log);
  if (status == out_of_memory) throw std::bad_alloc();
  if (status == wrong_source) bug(fmt::format("NVRTC refuses {}: {}", name, log));
  require<DeviceError>(status == 0, "NVRTC failed with {}: {}", nvrtc.describe(status), log);
  return {has_cubin ? nvrtc.read(program, nvrtc.cubin) : "", nvrtc.read_string(program, nvrtc.ptx),
          reports_spills(log)};
}

}  // namespace

int nvrtc_version(const Gpu& gpu) { return Nvrtc::open(gpu.capability).version(); }

KernelCode compile(const loop::Kernel& kernel, const Gpu& gpu) {
  const std::string source = source_of(kernel);
  const auto build_for = [&](std::string_view kind, std::string_view suffix) {
    return build(Nvrtc::open(gpu.capability), kernel.name, source,
                 fmt::format("{}_{}{}", kind, gpu.capability, suffix));
  };
  Images images = build_for("sm", kernel.is_architecture_specific ? "a" : "");
  if (images.spills && kernel.resident_blocks > 1) {
    loop::Kernel alone = kernel;
    alone.resident_blocks = 1;
    return compile(alone, gpu);
  }
  // PTX with instructions of one architecture alone would serve no newer GPU.
  if (kernel.is_architecture_specific) images.ptx = build_for("compute", "").ptx;
  return {.threads = static_cast<uint32_t>(kernel.threads),
          .shared_bytes = static_cast<uint32_t>(kernel.shared_bytes),
          .starts_early = gpu.capability >= first_to_start_early,
          .cubin = std::move(images.cubin),
          .ptx = std::move(images.ptx)};
}

}  // namespace trivet::cuda
