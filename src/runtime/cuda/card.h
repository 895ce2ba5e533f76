// One of the machine's GPUs.
#pragma once

#include <memory>
#include <string>

#include "runtime/cuda/driver.h"
#include "trivet/tensor.hpp"

namespace trivet::runtime {

/// Such as 90, for sm_90. Throws DeviceError if there is no driver or no such card.
int compute_capability(Device device);

/// A card with its primary context, which PyTorch and all users of CUDA's runtime share.
class Card {
 public:
  /// Makes the card the calling thread's, which most of the driver's calls need, while it lives.
  class Scope {
   public:
    explicit Scope(const Card& card) { cu::driver().push_context(card.context_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { leave(); }
  };

  /// It stays open until the process ends. Throws as `compute_capability` does.
  static const Card& open(Device device);

  const std::string& name() const { return name_; }

  /// Calls `create` with `args`, within a scope. What it makes may be let go of on any thread.
  template <class T, class... Params, class... Args>
  std::shared_ptr<T> make(const cu::Call<T**, Params...>& create, const cu::Call<T*>& destroy,
                          Args... args) const {
    T* made = nullptr;
    create(&made, args...);
    return own(made, destroy);
  }

  template <class T>
  std::shared_ptr<T> own(T* handle, const cu::Call<T*>& destroy) const {
    return {handle, [this, &destroy](T* held) {
              if (!enter_when_idle()) return;
              destroy.unchecked(held);
              leave();
            }};
  }

 private:
  explicit Card(Device device);

  /// Waits for the card's work, which may use what is about to go. Fails without throwing, as after
  /// a fork or at the process's end.
  bool enter_when_idle() const;
  static void leave();

  std::string name_;
  cu::Context context_ = nullptr;
};

}  // namespace trivet::runtime
