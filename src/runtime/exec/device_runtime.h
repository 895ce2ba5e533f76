// What the executors need of a kind of device. Nothing else leads from here to runtime/cpu and
// runtime/cuda, which each define one.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "format/artifact.h"

namespace trivet::runtime {

class Engine;
class Executable;

/// A model's code and weights, on their device, for all its runs to share.
class LoadedModel {
 public:
  virtual ~LoadedModel() = default;

  /// Each run that is under way has one.
  virtual std::unique_ptr<Engine> make_engine() const = 0;

  // These two are for a device other than the host.
  virtual std::string device_name() const { return {}; }
  /// The most bytes that were held there at one time, since the last call.
  virtual int64_t take_peak_memory() const { return 0; }
};

struct DeviceRuntime {
  int64_t alignment;  ///< Of the values in its memory.
  bool (*can_run)(Device device, const Variant& variant, std::span<const std::byte> code);
  /// Throws DeviceError if the device is missing, or cannot run the code.
  std::unique_ptr<const LoadedModel> (*load)(const Executable& executable);
};

extern const DeviceRuntime cpu_runtime;
extern const DeviceRuntime cuda_runtime;

inline const DeviceRuntime& runtime_for(Device device) {
  return device.is_host() ? cpu_runtime : cuda_runtime;
}

}  // namespace trivet::runtime
