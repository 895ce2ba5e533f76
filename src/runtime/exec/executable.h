// An artifact, made ready to run on this machine.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "format/artifact.h"
#include "platform/fork_safe_mutex.h"
#include "platform/thread_pool.h"
#include "runtime/exec/device_runtime.h"

namespace trivet::runtime {

class Executable {
 public:
  /// `device` is as in `LoadOptions`. Without an `entry`, it is the first.
  explicit Executable(SharedBytes artifact, const std::string& device = {},
                      const std::string& entry = {});

  const SharedBytes& artifact() const { return artifact_; }
  std::span<const std::byte> bytes() const { return artifact_.bytes; }
  const Variant& variant() const { return contents_.variant; }
  const Program& program() const { return contents_.variant.program; }
  std::span<const std::byte> weights() const { return contents_.weights; }
  std::span<const std::byte> code() const { return contents_.code; }
  uint64_t fingerprint() const { return trivet::fingerprint(contents_); }
  const std::vector<Variant>& all_variants() const { return contents_.all; }
  const std::vector<std::string>& entries() const { return contents_.entries; }
  const Metadata& metadata() const { return contents_.metadata; }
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

  /// Needs `prepare`.
  const LoadedModel& loaded() const { return *loaded_; }

  /// What the launch at this position among the instructions should prefetch, if anything.
  const StreamedArrays& next_weights(size_t position) const { return next_weights_[position]; }

 private:
  SharedBytes artifact_;
  ArtifactContents contents_;
  Device device_;
  std::vector<StreamedArrays> next_weights_;

  mutable std::atomic<bool> weights_are_intact_ = false;
  mutable ForkSafeMutex preparing_;
  mutable std::atomic<bool> prepared_ = false;
  mutable std::unique_ptr<const LoadedModel> loaded_;
};

}  // namespace trivet::runtime
