// Lets the caller of a long task end it, without a callback that passes through every function.
#pragma once

#include <functional>

namespace trivet {

/// While it lives, `check_interrupt` on this thread calls `poll`. An empty one changes nothing.
class Interruptible {
 public:
  explicit Interruptible(const std::function<void()>& poll);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

 private:
  const std::function<void()>* outer_;
};

/// Throws whatever the poll throws. It is cheap enough to call for every node of a graph.
void check_interrupt();

}  // namespace trivet
