// Surviving a mapped file that is cut short. Reading past its new end raises SIGBUS, in the middle
// of a kernel as likely as not.
#pragma once

#include <cstddef>
#include <span>

namespace trivet {

/// While it lives, such a read turns all of a mapping to zeros, and goes on. Any other SIGBUS goes
/// to the handler that the process had before.
class BusErrorGuard {
 public:
  struct Slot;

  explicit BusErrorGuard(std::span<const std::byte> mapping);
  BusErrorGuard(const BusErrorGuard&) = delete;
  BusErrorGuard& operator=(const BusErrorGuard&) = delete;
  ~BusErrorGuard();

  bool has_tripped() const;

 private:
  Slot& slot_;
};

}  // namespace trivet
