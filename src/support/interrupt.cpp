#include "support/interrupt.h"

namespace trivet {
namespace {

thread_local const std::function<void()>* current_poll = nullptr;

}  // namespace

Interruptible::Interruptible(const std::function<void()>& poll) : outer_(current_poll) {
  if (poll) current_poll = &poll;
}

Interruptible::~Interruptible() { current_poll = outer_; }

void check_interrupt() {
  if (current_poll != nullptr) (*current_poll)();
}

}  // namespace trivet
