#include "platform/fork_safe_mutex.h"

#include <pthread.h>

#include <set>

namespace trivet {
namespace {

class Registry {
 public:
  /// Never destroyed, since a model may be a global of the program's.
  static Registry& instance() {
    static Registry* registry = [] {
      const auto unlock = [] { instance().unlock_all(); };
      pthread_atfork([] { instance().lock_all(); }, unlock, unlock);
      return new Registry;
    }();
    return *registry;
  }

  void add(std::mutex& member) {
    const std::scoped_lock lock(mutex_);
    members_.insert(&member);
  }

  void remove(std::mutex& member) {
    const std::scoped_lock lock(mutex_);
    members_.erase(&member);
  }

 private:
  void lock_all() {
    mutex_.lock();
    for (std::mutex* member : members_) member->lock();
  }

  void unlock_all() {
    for (std::mutex* member : members_) member->unlock();
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::set<std::mutex*> members_;
};

}  // namespace

ForkSafeMutex::ForkSafeMutex() { Registry::instance().add(*this); }
ForkSafeMutex::~ForkSafeMutex() { Registry::instance().remove(*this); }

}  // namespace trivet
