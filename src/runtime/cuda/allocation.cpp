// Freeing is ordered in a stream, and waits for no other. But a driver before 555 waits to free an
// output, and a GPU without memory pools, such as some virtual ones, waits to free anything. The
// driver may also wait when it unloads a model's code or frees pinned memory.
#include "runtime/cuda/allocation.h"

#include <algorithm>
#include <new>

#include "support/memory.h"
#include "trivet/model.hpp"

namespace trivet {
namespace runtime {
namespace {

using cu::driver;

// Freeing plain memory makes the driver wait for all streams. So it comes from a pool if it can.
std::byte* obtain(const CudaDevice& gpu, size_t bytes) {
  std::byte* memory = nullptr;
  if (gpu.has_pools()) {
    driver().allocate_in_stream(&memory, bytes, gpu.service_stream());
    driver().wait_for_stream(gpu.service_stream());
  } else {
    driver().allocate(&memory, bytes);
  }
  return memory;
}

void free_private(const CudaDevice& gpu, std::byte* memory) {
  if (gpu.has_pools()) {
    driver().free_in_stream(memory, gpu.service_stream());
    driver().wait_for_stream(gpu.service_stream());  // A pool shrinks only at a wait.
  } else {
    driver().free(memory);
  }
}

void free_exported(const CudaDevice& gpu, std::byte* memory) {
  if (const auto fence = gpu.has_pools() ? gpu.fence() : nullptr) {
    driver().follow_event(gpu.freeing_stream(), fence.get(), 0);
    driver().free_in_stream(memory, gpu.freeing_stream());
  } else {
    driver().wait_for_context();
    free_private(gpu, memory);
  }
}

}  // namespace

std::shared_ptr<std::byte> allocate_on(const CudaDevice& gpu, int64_t bytes, Exposure exposure) {
  bytes = std::max<int64_t>(bytes, 1);
  std::byte* memory = nullptr;
  try {
    memory = obtain(gpu, bytes);
  } catch (const std::bad_alloc&) {
    driver().wait_for_stream(gpu.freeing_stream());
    memory = obtain(gpu, bytes);
  }
  const auto release = exposure == Exposure::Private ? free_private : free_exported;
  return gpu.own(memory, std::bind_front(release, std::cref(gpu)));
}

}  // namespace runtime

Tensor to_device(const Tensor& tensor, Device device) {
  using runtime::CudaDevice;
  using runtime::cu::driver;
  if (tensor.device() == device) return tensor;
  if (!device.is_host() && !tensor.device().is_host()) {
    return to_device(to_device(tensor, {}), device);
  }
  const CudaDevice& gpu = CudaDevice::open(device.is_host() ? tensor.device() : device);
  const CudaDevice::Scope scope(gpu);
  const auto bytes = static_cast<int64_t>(tensor.bytes());
  const auto memory = device.is_host()
                          ? allocate(bytes)
                          : runtime::allocate_on(gpu, bytes, runtime::Exposure::Exported);
  if (device.is_host()) driver().wait_for_context();  // Any stream may still have to write it.
  if (bytes > 0) driver().copy(memory.get(), tensor.data(), bytes, gpu.service_stream());
  driver().wait_for_stream(gpu.service_stream());
  return {tensor.dtype(), tensor.shape(), memory.get(), memory, device};
}

}  // namespace trivet
