// One of the machine's GPUs.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "runtime/cuda/driver.h"
#include "trivet/tensor.hpp"

namespace trivet::runtime {

struct GpuTraits {
  std::string name;
  int capability = 0;  ///< Such as 90, for sm_90.
  int multiprocessors = 0;
  int shared_bytes = 0;    ///< The most that one block can have.
  bool has_pools = false;  ///< For stream-ordered allocation. Some virtual GPUs have none.
};

/// Makes no context. Throws DeviceError if there is no driver or no such GPU.
GpuTraits gpu_traits(Device device);

/// A GPU with its primary context, which PyTorch and all users of CUDA's runtime share.
class CudaDevice {
 public:
  /// Makes the GPU the calling thread's, which most of the driver's calls need, while it lives.
  class Scope {
   public:
    explicit Scope(const CudaDevice& gpu) { cu::driver().push_context(gpu.context_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  /// It stays open until the process ends. Throws as `gpu_traits` does.
  static const CudaDevice& open(Device device);

  const std::string& name() const { return traits_.name; }
  bool has_pools() const { return traits_.has_pools; }

  /// For allocations and copies that are waited for at once. It follows no other stream.
  cu::Stream service_stream() const { return service_stream_; }

  /// For memory that is to be freed after a fence.
  cu::Stream freeing_stream() const { return freeing_stream_; }

  /// An event that happens once all streams have done the work that they hold now. It is null
  /// with a driver before CUDA 12.5, where that can only be waited for. Needs a scope.
  std::shared_ptr<cu::OpaqueEvent> fence() const;

  /// Calls `create` with `args`, within a scope. What it makes may be let go of on any thread, once
  /// no work on the GPU uses it.
  template <class T, class... Params, class... Args>
  std::shared_ptr<T> make(const cu::Call<T**, Params...>& create, const cu::Call<T*>& destroy,
                          Args... args) const {
    T* made = nullptr;
    create(&made, args...);
    return own(made, destroy);
  }

  template <class T>
  std::shared_ptr<T> own(T* handle, auto destroy) const {
    return {handle, [this, destroy](T* held) { clean_up([&] { destroy(held); }); }};
  }

 private:
  explicit CudaDevice(Device device);

  /// Calls `step` within a scope. After a fork or at the process's end, it fails without throwing.
  void clean_up(const std::function<void()>& step) const noexcept;

  GpuTraits traits_;
  cu::Context context_ = nullptr;
  cu::Stream service_stream_ = nullptr;
  cu::Stream freeing_stream_ = nullptr;
};

}  // namespace trivet::runtime
