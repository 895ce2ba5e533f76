#include "runtime/dlpack.h"

#include <cstring>

#include "support/dtype.h"

namespace trivet::runtime {
namespace {

constexpr uint8_t bool_code = 6;  // kDLBool, which headers before 0.8 lack.

uint8_t type_code(DType type) {
  if (type == DType::Bool) return bool_code;
  if (type == DType::BF16) return kDLBfloat;
  if (is_float(type)) return kDLFloat;
  return is_signed(type) ? kDLInt : kDLUInt;
}

DType dtype_of(DLDataType given) {
  for (int i = 0; i < dtype_count; ++i) {
    const DLDataType known = to_dlpack(static_cast<DType>(i));
    if (known.code == given.code && known.bits == given.bits && known.lanes == given.lanes)
      return static_cast<DType>(i);
  }
  fail<InputError>("no element type has the DLPack code {}, {} bits and {} lanes", given.code,
                   given.bits, given.lanes);
}

Device device_of(const DLDevice& given) {
  // As a number, since a newer header has values that are outside this one's enumeration.
  int32_t type = 0;
  std::memcpy(&type, &given.device_type, sizeof type);
  if (type == kDLCPU || type == kDLCUDAHost) return {};
  require<InputError>(
      type == kDLCUDA && given.device_id >= 0,
      "it lies on the DLPack device {} of type {}, which is neither a CPU nor a GPU",
      given.device_id, type);
  return {given.device_id};
}

void check_dense(const Tensor& tensor, const int64_t* strides) {
  int64_t expected = 1;
  for (size_t axis = tensor.shape().size(); axis-- > 0;) {
    const int64_t length = tensor.shape()[axis];
    require<InputError>(length == 1 || strides[axis] == expected,
                        "it is not dense and row-major: axis {} has the stride {}, not {}", axis,
                        strides[axis], expected);
    expected *= length;
  }
}

std::vector<int64_t> dense_strides(const std::vector<int64_t>& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = strides.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

DLDevice to_dlpack(Device device) {
  return device.is_host() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, device.card};
}

/// A tensor, and all that DLPack's view of it points to.
struct Exported {
  Tensor tensor;
  std::vector<int64_t> strides = dense_strides(tensor.shape());
  DLManagedTensor managed{
      .dl_tensor = {.data = tensor.data(),
                    .device = to_dlpack(tensor.device()),
                    .ndim = static_cast<int32_t>(strides.size()),
                    .dtype = runtime::to_dlpack(tensor.dtype()),
                    .shape = const_cast<int64_t*>(tensor.shape().data()),
                    .strides = strides.data()},
      .manager_ctx = this,
      .deleter = [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
};

}  // namespace

DLDataType to_dlpack(DType type) {
  return {type_code(type), static_cast<uint8_t>(8 * size_of(type)), 1};
}

DLManagedTensor* to_dlpack(Tensor tensor) { return &(new Exported{std::move(tensor)})->managed; }

Tensor from_dlpack(const DLTensor& tensor) {
  require<InputError>(tensor.ndim >= 0, "its rank is {}", tensor.ndim);
  require<InputError>(tensor.ndim == 0 || tensor.shape != nullptr, "its shape is null");
  void* data =
      tensor.data == nullptr ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  Tensor borrowed(dtype_of(tensor.dtype), {tensor.shape, tensor.shape + tensor.ndim}, data, nullptr,
                  device_of(tensor.device));
  if (borrowed.size() == 0) return borrowed;
  require<InputError>(data != nullptr, "its data is null");
  require<InputError>(reinterpret_cast<uintptr_t>(data) % size_of(borrowed.dtype()) == 0,
                      "its data is not aligned to its elements");
  if (tensor.strides != nullptr) check_dense(borrowed, tensor.strides);
  return borrowed;
}

}  // namespace trivet::runtime
