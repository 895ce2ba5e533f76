// Timing by a GPU's own clock. All of this needs a `CudaDevice::Scope`.
#pragma once

#include <memory>
#include <vector>

#include "runtime/cuda/device.h"

namespace trivet::runtime {

class Stopwatch {
 public:
  explicit Stopwatch(const CudaDevice& gpu) : gpu_(gpu) {}

  /// Notes when the stream's work so far has ended. The marks are numbered from 0.
  void mark(cu::Stream stream);
  size_t marks() const { return marks_; }
  void reset() { marks_ = 0; }

  /// The stream must have passed both marks.
  double seconds_between(size_t first, size_t second) const;

 private:
  const CudaDevice& gpu_;
  std::vector<std::shared_ptr<cu::OpaqueEvent>> events_;
  size_t marks_ = 0;
};

}  // namespace trivet::runtime
