#include "trivet/tensor.hpp"

#include <new>

#include "support/error.h"
#include "support/memory.h"

namespace trivet {

Tensor::Tensor(DType dtype, std::vector<int64_t> shape)
    : Tensor(dtype, std::move(shape), nullptr, nullptr) {
  std::shared_ptr<std::byte> memory = allocate(bytes());
  data_ = memory.get();
  owner_ = std::move(memory);
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, void* data,
               std::shared_ptr<const void> owner)
    : dtype_(dtype), shape_(std::move(shape)), data_(data), owner_(std::move(owner)) {
  auto total = static_cast<int64_t>(size_of(dtype));
  for (const int64_t length : shape_) {
    require<InputError>(length >= 0, "a tensor cannot have a size of {}", length);
    if (__builtin_mul_overflow(total, length, &total)) throw std::bad_alloc();
  }
  size_ = total / static_cast<int64_t>(size_of(dtype));
}

}  // namespace trivet
