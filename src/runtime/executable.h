// An artifact, made ready to run on this machine.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/artifact.h"
#include "runtime/shared_object.h"
#include "support/kernel_abi.h"

namespace trivet::runtime {

class Executable {
 public:
  explicit Executable(SharedBytes artifact);

  std::span<const std::byte> bytes() const { return artifact_.bytes; }
  const Variant& variant() const { return contents_.variant; }
  const Program& program() const { return contents_.variant.program; }
  std::span<const std::byte> weights() const { return contents_.weights; }

  /// Loads the code and pages the weights in, the first time. Throws DeviceError on a CPU that the
  /// code is not for.
  void prepare() const;

  /// Needs `prepare`.
  KernelFunction kernel(uint32_t index) const { return kernels_[index]; }

  /// What the launch at this position among the instructions should prefetch, or null.
  const void* next_weights(size_t position) const { return next_weights_[position]; }

 private:
  void load_code() const;

  SharedBytes artifact_;
  ArtifactContents contents_;
  std::vector<const void*> next_weights_;

  mutable std::mutex preparing_;
  mutable std::atomic<bool> prepared_ = false;
  mutable std::optional<SharedObject> code_;
  mutable std::vector<KernelFunction> kernels_;
};

}  // namespace trivet::runtime
