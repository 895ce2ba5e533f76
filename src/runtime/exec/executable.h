// An artifact, made ready to run on this machine.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "format/artifact.h"
#include "format/kernel_abi.h"
#include "platform/fork_safe_mutex.h"
#include "platform/shared_library.h"

namespace trivet::runtime {

class Engine;
struct GpuModel;

class Executable {
 public:
  /// `device` is as in `LoadOptions`.
  explicit Executable(SharedBytes artifact, const std::string& device = {});

  std::span<const std::byte> bytes() const { return artifact_.bytes; }
  const Variant& variant() const { return contents_.variant; }
  const Program& program() const { return contents_.variant.program; }
  std::span<const std::byte> weights() const { return contents_.weights; }
  std::span<const std::byte> code() const { return code_bytes_; }
  const std::vector<Variant>& all_variants() const { return contents_.all; }
  Device device() const { return device_; }

  /// The stretches of `weights` that the program reads. Between them lie those of other variants.
  std::vector<std::span<const std::byte>> own_weights() const;

  /// Whether the program has weights that the artifact was made without.
  bool lacks_weights() const;

  /// Each of the CPU's threads has scratch memory of its own. A GPU's blocks share theirs.
  int scratch_pieces(int threads) const { return device_.is_host() ? threads : 1; }

  /// Throws ModelError if the weights are damaged. Once they have passed, it reads them no more.
  void check_weights() const;

  /// Checks the weights and loads the code, the first time. Throws DeviceError if the machine lacks
  /// the device that the code is for.
  void prepare() const;

  // These need `prepare`.

  std::unique_ptr<Engine> make_engine() const;
  KernelFunction kernel(uint32_t index) const { return kernels_[index]; }  ///< For a CPU.
  const GpuModel& on_gpu() const { return *on_gpu_; }                      ///< For a GPU.

  /// What the launch at this position among the instructions should prefetch, if anything.
  std::span<const std::byte> next_weights(size_t position) const { return next_weights_[position]; }

 private:
  void load_code() const;

  SharedBytes artifact_;
  ArtifactContents contents_;
  /// A copy, since the artifact may lie in a file that changes.
  std::vector<std::byte> code_bytes_{contents_.code.begin(), contents_.code.end()};
  Device device_;
  std::vector<std::span<const std::byte>> next_weights_;

  mutable std::atomic<bool> weights_are_intact_ = false;
  mutable ForkSafeMutex preparing_;
  mutable std::atomic<bool> prepared_ = false;
  mutable std::optional<SharedLibrary> code_;
  mutable std::vector<KernelFunction> kernels_;
  mutable std::shared_ptr<const GpuModel> on_gpu_;
};

}  // namespace trivet::runtime
