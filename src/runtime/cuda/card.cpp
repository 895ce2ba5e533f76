#include "runtime/cuda/card.h"

#include <array>
#include <map>
#include <mutex>

#include "support/error.h"

namespace trivet::runtime {
namespace {

using cu::driver;

int find_card(Device device) {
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

int compute_capability(Device device) {
  const int handle = find_card(device);
  int major = 0;
  int minor = 0;
  driver().get_attribute(&major, cu::DeviceAttribute::CapabilityMajor, handle);
  driver().get_attribute(&minor, cu::DeviceAttribute::CapabilityMinor, handle);
  return (major * 10) + minor;
}

Card::Card(Device device) {
  const int handle = find_card(device);
  std::array<char, 256> name{};
  driver().get_name(name.data(), name.size(), handle);
  name_ = name.data();
  driver().retain_primary_context(&context_, handle);
}

const Card& Card::open(Device device) {
  static std::mutex mutex;
  static auto& cards = *new std::map<int, Card>;  // A model may outlive static objects.
  const std::scoped_lock lock(mutex);
  if (!cards.contains(device.card)) cards.emplace(device.card, Card(device));
  return cards.at(device.card);
}

bool Card::enter_when_idle() const {
  if (cu::is_forked() || driver().push_context.unchecked(context_) != cu::Result::Success) {
    return false;
  }
  driver().wait_for_context.unchecked();
  return true;
}

void Card::leave() {
  cu::Context left = nullptr;
  driver().pop_context.unchecked(&left);
}

}  // namespace trivet::runtime
