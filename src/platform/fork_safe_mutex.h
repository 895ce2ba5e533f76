#pragma once

#include <mutex>

namespace trivet {

/// A mutex that `fork` waits for. A plain one that another thread holds at that moment would stay
/// locked in the child for good. Whoever holds one must not make, destroy or lock another.
class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();
};

}  // namespace trivet
