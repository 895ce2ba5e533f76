#include "runtime/cuda/device.h"

#include <array>
#include <map>
#include <mutex>

#include "support/error.h"

namespace trivet::runtime {
namespace {

using cu::driver;

int find_gpu(Device device) {
  int count = 0;
  driver().count_devices(&count);
  require<DeviceError>(device.card >= 0 && device.card < count,
                       "there is no GPU {}: NVIDIA's driver finds {}, numbered from 0",
                       quote(device_name(device)), count);
  int handle = 0;
  driver().get_device(&handle, device.card);
  return handle;
}

}  // namespace

GpuTraits gpu_traits(Device device) {
  using enum cu::DeviceAttribute;
  const int handle = find_gpu(device);
  const auto ask = [&](cu::DeviceAttribute attribute) {
    int value = 0;
    driver().get_attribute(&value, attribute, handle);
    return value;
  };
  std::array<char, 256> name{};
  driver().get_name(name.data(), name.size(), handle);
  return {.name = name.data(),
          .capability = (ask(CapabilityMajor) * 10) + ask(CapabilityMinor),
          .multiprocessors = ask(Multiprocessors),
          .shared_bytes = ask(MostSharedBytes),
          .has_pools = ask(HasPools) != 0};
}

CudaDevice::Scope::~Scope() {
  cu::Context left = nullptr;
  driver().pop_context.unchecked(&left);
}

CudaDevice::CudaDevice(Device device) : traits_(gpu_traits(device)) {
  driver().retain_primary_context(&context_, find_gpu(device));
  const Scope scope(*this);
  driver().create_stream(&service_stream_, cu::stream_non_blocking);
  driver().create_stream(&freeing_stream_, cu::stream_non_blocking);
}

const CudaDevice& CudaDevice::open(Device device) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, CudaDevice>;  // A model may outlive static objects.
  const std::scoped_lock lock(mutex);
  if (!gpus.contains(device.card)) gpus.emplace(device.card, CudaDevice(device));
  return gpus.at(device.card);
}

std::shared_ptr<cu::OpaqueEvent> CudaDevice::fence() const {
  if (driver().record_context.unchecked == nullptr) return nullptr;
  auto event = make(driver().create_event, driver().destroy_event, cu::event_without_timing);
  driver().record_context(context_, event.get());
  return event;
}

void CudaDevice::clean_up(const std::function<void()>& step) const noexcept try {
  const Scope scope(*this);
  step();
} catch (const std::exception&) {
  return;  // A destructor has nobody to tell.
}

}  // namespace trivet::runtime
