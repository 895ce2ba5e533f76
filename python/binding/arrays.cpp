#include "arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace trivet::python {
namespace {

using Kind = nb::dlpack::dtype_code;

struct ElementType {
  DType dtype;
  Kind kind;
  std::string_view formats;  ///< The buffer protocol's letters for that kind, of any width.
};

constexpr std::array<ElementType, 13> element_types{{
    {DType::F32, Kind::Float, "f"},
    {DType::F64, Kind::Float, "d"},
    {DType::F16, Kind::Float, "e"},
    {DType::I64, Kind::Int, "lq"},
    {DType::I32, Kind::Int, "il"},
    {DType::I16, Kind::Int, "h"},
    {DType::I8, Kind::Int, "b"},
    {DType::U64, Kind::UInt, "LQ"},
    {DType::U32, Kind::UInt, "IL"},
    {DType::U16, Kind::UInt, "H"},
    {DType::U8, Kind::UInt, "B"},
    {DType::Bool, Kind::Bool, "?"},
    {DType::BF16, Kind::Bfloat, ""},
}};

nb::dlpack::dtype dlpack_type(DType dtype) {
  const Kind kind = std::ranges::find(element_types, dtype, &ElementType::dtype)->kind;
  return {static_cast<uint8_t>(kind), static_cast<uint8_t>(size_of(dtype) * 8), 1};
}

/// A format of more than one letter names a byte order, a packing or a record.
std::optional<DType> element_type(const Py_buffer& view) {
  if (std::strlen(view.format) != 1) return std::nullopt;
  for (const ElementType& type : element_types) {
    const bool same_kind = type.formats.find(view.format[0]) != std::string_view::npos;
    if (same_kind && size_of(type.dtype) == view.itemsize) return type.dtype;
  }
  return std::nullopt;
}

/// Holds an object's memory in place.
struct Buffer {
  Py_buffer view{};

  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    const nb::gil_scoped_acquire gil;  // The last tensor may go while the GIL is released.
    PyBuffer_Release(&view);
  }
};

/// The buffer protocol costs a fraction of a DLPack exchange, and takes read-only arrays.
std::optional<Tensor> share(nb::handle value) {
  if (!PyObject_CheckBuffer(value.ptr())) return std::nullopt;
  auto buffer = std::make_shared<Buffer>();
  Py_buffer& view = buffer->view;
  if (PyObject_GetBuffer(value.ptr(), &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<DType> dtype = element_type(view);
  if (!dtype || reinterpret_cast<uintptr_t>(view.buf) % view.itemsize != 0) return std::nullopt;
  return Tensor(*dtype, {view.shape, view.shape + view.ndim}, view.buf, std::move(buffer));
}

/// The same memory as another type. NumPy's buffers have no bfloat16, so it travels as its bits.
Tensor retyped(const Tensor& tensor, DType dtype) {
  return {dtype, tensor.shape(), tensor.data(), std::make_shared<Tensor>(tensor)};
}

nb::module_ array_helpers() { return nb::module_::import_("trivet._arrays"); }

/// Without a framework, this gives DLPack's bare capsule.
template <class... Framework>
nb::object hand_over(Tensor tensor) {
  auto held = std::make_unique<Tensor>(std::move(tensor));
  const nb::capsule owner(held.get(),
                          [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  const Tensor& kept = *held.release();
  const auto* shape = reinterpret_cast<const size_t*>(kept.shape().data());
  const Device device = kept.device();
  return nb::ndarray<Framework...>(
             kept.data(), kept.shape().size(), shape, owner, nullptr, dlpack_type(kept.dtype()),
             device.is_host() ? nb::device::cpu::value : nb::device::cuda::value,
             std::max(device.card, 0))
      .cast();
}

[[noreturn]] void refuse_type(const std::string& name, const std::string& type) {
  throw InputError('"' + name + "\" has elements of " + type +
                   "; give bool, integers or floats of up to 64 bits");
}

std::string text_of(nb::handle value) { return nb::cast<std::string>(nb::str(value)); }

}  // namespace

nb::str to_str(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

Tensor Arrays::to_tensor(const std::string& name, nb::handle value) {
  if (std::optional<Tensor> tensor = share(value)) return *std::move(tensor);

  const nb::module_ helpers = array_helpers();
  const nb::object torch = helpers.attr("torch_of")(value);
  if (!torch.is_none()) torch_ = torch;
  if (nb::cast<bool>(torch.is_none() ? helpers.attr("is_on_gpu")(value)
                                     : nb::object(value.attr("is_cuda")))) {
    return share_on_gpu(name, value);
  }
  const nb::object array = helpers.attr("to_dense")(name, value);
  if (std::optional<Tensor> tensor = share(array)) {
    const bool is_bits = nb::cast<bool>(helpers.attr("is_bfloat16")(value));
    return is_bits ? retyped(*tensor, DType::BF16) : *std::move(tensor);
  }
  refuse_type(name, "type " + text_of(array.attr("dtype")));
}

Tensor Arrays::share_on_gpu(const std::string& name, nb::handle value) {
  const nb::object exported = array_helpers().attr("export_from_gpu")(name, value, stream_);
  stream_ = nb::cast<uintptr_t>(exported[1]);
  const auto array = std::make_shared<nb::ndarray<nb::ro, nb::c_contig>>();
  if (!nb::try_cast(nb::object(exported[0]), *array, /*convert=*/false)) {
    throw InputError('"' + name + "\" lies on a GPU, where it must be dense and row-major");
  }
  for (const ElementType& type : element_types) {
    if (dlpack_type(type.dtype) != array->dtype()) continue;
    return {type.dtype,
            {array->shape_ptr(), array->shape_ptr() + array->ndim()},
            const_cast<void*>(array->data()),
            array,
            {array->device_id()}};
  }
  refuse_type(name, "a type that Trivet lacks");
}

NamedTensors Arrays::to_tensors(nb::handle mapping) {
  if (!nb::isinstance<nb::dict>(mapping) && !nb::hasattr(mapping, "keys")) {
    throw InputError(std::string("expected a dict of names and arrays, got ") +
                     nb::inst_name(mapping).c_str());
  }
  NamedTensors tensors;
  for (const nb::handle key : mapping) {
    const std::string name = text_of(key);
    tensors.emplace(name, to_tensor(name, nb::object(mapping[key])));
  }
  return tensors;
}

nb::object Arrays::to_array(Tensor tensor, Access access) const {
  if (!tensor.device().is_host()) {
    return torch_.is_valid() ? torch_.attr("from_dlpack")(hand_over(std::move(tensor)))
                             : hand_over<nb::array_api>(std::move(tensor));
  }
  const auto to_numpy =
      access == Access::ReadOnly ? hand_over<nb::numpy, nb::ro> : hand_over<nb::numpy>;
  if (tensor.dtype() == DType::BF16) {
    return array_helpers().attr("to_bfloat16")(to_numpy(retyped(tensor, DType::U16)),
                                               torch_.is_valid() ? torch_ : nb::none());
  }
  nb::object array = to_numpy(std::move(tensor));
  return torch_.is_valid() ? torch_.attr("from_numpy")(array) : array;
}

}  // namespace trivet::python
