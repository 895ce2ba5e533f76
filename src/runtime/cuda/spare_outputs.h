// The memory of outputs that the caller has dropped, kept for later ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "runtime/cuda/device.h"

namespace trivet::runtime {

/// Work that reads an output may outlast it, and nobody says in which stream: PyTorch's
/// `record_stream` ignores memory that is not its own. So a block rests behind a fence before it
/// serves again. Any thread may call any of these.
class SpareOutputs {
 public:
  explicit SpareOutputs(const CudaDevice& gpu) : gpu_(gpu) {}

  /// Never waits, and does not call the driver.
  void put(int64_t bytes, std::shared_ptr<std::byte> memory);

  /// A block of that size which no stream uses any more, or null. Needs a `CudaDevice::Scope`.
  std::shared_ptr<std::byte> take(int64_t bytes);

  void clear();

 private:
  /// By size and then by address, so that runs find the same memory again, and their graph can
  /// stay.
  using Blocks = std::map<std::pair<int64_t, std::byte*>, std::shared_ptr<std::byte>>;

  struct Batch {
    std::shared_ptr<cu::OpaqueEvent> fence;
    Blocks blocks;
  };

  void fence_dropped();
  void reclaim();
  bool is_backed_up() const;

  const CudaDevice& gpu_;
  std::mutex mutex_;           ///< Locked before the other.
  std::deque<Batch> resting_;  ///< The oldest is first.
  Blocks idle_;
  std::mutex dropped_mutex_;
  Blocks dropped_;
};

}  // namespace trivet::runtime
