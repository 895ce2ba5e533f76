// Element types, and dense tensors in the memory of the host or of a GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trivet {

/// Artifacts store these numbers: new types go at the end.
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, F16, BF16 };

size_t size_of(DType type);

/// NumPy's name for the type, such as "float32".
std::string dtype_name(DType type);

/// Takes "float32" or "f32". Throws InputError for an unknown name.
DType parse_dtype(std::string_view name);

/// Where memory lies: on the host, or on an NVIDIA GPU.
struct Device {
  int card = -1;  ///< CUDA's number for it, or -1 for the host.

  bool is_host() const { return card < 0; }
  bool operator==(const Device&) const = default;
};

/// "cpu", or such as "cuda:0".
std::string device_name(Device device);

/// Also takes "cuda", for the first GPU. Throws InputError for an unknown name.
Device parse_device(std::string_view name);

/// A dense, row-major array. Copies share their elements.
class Tensor {
 public:
  Tensor() = default;

  /// Allocates uninitialised elements, aligned to a cache line.
  Tensor(DType dtype, std::vector<int64_t> shape);

  /// Wraps memory without copying it. `owner`, if given, is kept for as long as the tensor.
  Tensor(DType dtype, std::vector<int64_t> shape, void* data, std::shared_ptr<const void> owner,
         Device device = {});

  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t size() const { return size_; }
  size_t bytes() const { return static_cast<size_t>(size_) * size_of(dtype_); }
  void* data() const { return data_; }

  /// The elements, as the C++ type that matches `dtype()`; uint16_t gives a 16-bit float's bits.
  template <class T>
  std::span<T> values() const {
    return {static_cast<T*>(data_), static_cast<size_t>(size_)};
  }

 private:
  DType dtype_ = DType::F32;
  Device device_;
  std::vector<int64_t> shape_{0};
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace trivet
