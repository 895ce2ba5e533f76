#include "runtime/cuda/gpu_model.h"

#include "runtime/cuda/requirements.h"
#include "support/error.h"

namespace trivet::runtime {
namespace {

bool can_run(Device device, const Variant& variant, std::span<const std::byte> code) {
  return gpu_can_run(device, variant, gpu_needs(decode_cuda_code(code)));
}

std::unique_ptr<const LoadedModel> load(const Executable& executable) {
  return std::make_unique<GpuModel>(executable);
}

}  // namespace

const DeviceRuntime cuda_runtime{gpu_alignment, can_run, load};

GpuModel::GpuModel(const Executable& executable)
    : executable(executable), gpu(CudaDevice::open(executable.device())) {
  const cuda::Code code = decode_cuda_code(executable.code());
  const std::string why =
      why_gpu_is_unfit(executable.device(), executable.variant(), gpu_needs(code));
  require<DeviceError>(why.empty(), "{}", why);
  const std::vector<std::string>& names = executable.program().kernels;
  require(code.size() == names.size(), "the artifact is damaged: it has code for {} of {} kernels",
          code.size(), names.size());

  const CudaDevice::Scope scope(gpu);
  for (size_t i = 0; i < code.size(); ++i) kernels.emplace_back(gpu, code[i], names[i]);
  const std::span<const std::byte> source = executable.weights();
  weights = memory->allocate(std::ssize(source));
  const cu::Stream stream = gpu.service_stream();
  if (!source.empty()) cu::driver().copy(weights.get(), source.data(), source.size(), stream);
  cu::driver().wait_for_stream(stream);
}

}  // namespace trivet::runtime
