#include "trivet/tensor.hpp"

#include <algorithm>
#include <charconv>
#include <new>

#include "support/error.h"
#include "support/memory.h"

namespace trivet {

std::string device_name(Device device) {
  return device.is_host() ? "cpu" : fmt::format("cuda:{}", device.card);
}

Device parse_device(std::string_view name) {
  if (name == "cpu") return {};
  if (name == "cuda") return {0};
  Device device;
  if (name.starts_with("cuda:")) std::from_chars(name.begin() + 5, name.end(), device.card);
  require<InputError>(device_name(device) == name,
                      R"(unknown device {}: use "cpu", "cuda", or such as "cuda:1")", quote(name));
  return device;
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape)
    : Tensor(dtype, std::move(shape), nullptr, nullptr) {
  std::shared_ptr<std::byte> memory = allocate(bytes());
  data_ = memory.get();
  owner_ = std::move(memory);
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, void* data,
               std::shared_ptr<const void> owner, Device device)
    : dtype_(dtype),
      device_(device),
      shape_(std::move(shape)),
      data_(data),
      owner_(std::move(owner)) {
  auto total = static_cast<int64_t>(size_of(dtype));
  for (const int64_t length : shape_) {
    require<InputError>(length >= 0, "a tensor cannot have a size of {}", length);
    if (!__builtin_mul_overflow(total, length, &total)) continue;
    require<InputError>(std::ranges::count(shape_, 0) == 0,
                        "the sizes of an empty tensor overflow 64 bits");
    throw std::bad_alloc();
  }
  size_ = total / static_cast<int64_t>(size_of(dtype));
}

}  // namespace trivet
