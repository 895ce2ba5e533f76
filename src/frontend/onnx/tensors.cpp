#include "frontend/onnx/tensors.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "frontend/external_data.h"
#include "io/source_files.h"
#include "ir/primitives/quantised.h"

namespace trivet::onnx {
namespace {

/// By onnx.proto's numbers. Those that we have go by NumPy's names here, as ours do.
constexpr std::array<std::string_view, 29> type_names{
    "undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
    "int32",          "int64",      "string",         "bool",       "float16",   "float64",
    "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
    "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
    "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"};

constexpr int64_t number_of(std::string_view name) {
  return std::ranges::find(type_names, name) - type_names.begin();
}

int64_t count_elements(const std::vector<int64_t>& shape) {
  check_rank(shape.size());
  for (const int64_t size : shape) require(size >= 0, "a size cannot be {}", size);
  return product(to_dims(shape)).value();
}

Tensor from_integers(const TensorProto& proto, DType dtype, int64_t count) {
  require(std::ssize(proto.integers) == count, "its shape {} takes {} elements, but it has {}",
          to_dims(proto.shape), count, proto.integers.size());
  Tensor tensor(dtype, proto.shape);
  const DType stored = is_half(dtype) ? DType::U16 : dtype;  // Of a half, they are the bits.
  const Tensor elements(stored, proto.shape, tensor.data(), nullptr);
  for (int64_t i = 0; i < count; ++i) {
    write_element(elements, i, make_integer(stored, proto.integers[i]));
  }
  return tensor;
}

uint64_t parse_count(std::string_view text, std::string_view what) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  require(error == std::errc() && end == text.end(), "its external data has the {} {}", what,
          quote(text));
  return count;
}

}  // namespace

DType to_dtype(int64_t element_type) {
  require(element_type >= 0 && element_type < std::ssize(type_names),
          "element type number {} is not known", element_type);
  for (int i = 0; i < dtype_count; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (dtype_name(dtype) == type_names[element_type]) return dtype;
  }
  fail("element type {} is not supported", type_names[element_type]);
}

std::pair<DType, int64_t> to_code_type(int64_t element_type) {
  switch (element_type) {
    case number_of("uint4"): return {DType::U8, 4};
    case number_of("int4"): return {DType::I8, 4};
    case number_of("uint2"): return {DType::U8, 2};
    case number_of("int2"): return {DType::I8, 2};
    default: return {to_dtype(element_type), 8};
  }
}

Item TensorReader::read(const TensorProto& tensor,
                        const std::function<Value(const Constant&)>& add) {
  const auto [dtype, bits] = to_code_type(tensor.element_type);
  if (bits == 8) return add(read(tensor));
  // The codes share bytes across the ends of rows.
  const int64_t count = count_elements(tensor.shape);
  TensorProto bytes = tensor;
  bytes.element_type = number_of(dtype_name(dtype));
  bytes.shape = {ceil_div(count, 8 / bits)};
  const Value codes = ops::slice_axis(ops::unpack_bits(add(read(bytes)), bits), 0, 0, 1, count);
  return Item::of_codes(ops::reshape(codes, to_dims(tensor.shape)), bits);
}

Constant TensorReader::read(const TensorProto& tensor) {
  const DType dtype = to_dtype(tensor.element_type);
  const int64_t count = count_elements(tensor.shape);
  if (!tensor.is_external && !tensor.raw && (!is_float(dtype) || is_half(dtype))) {
    return Constant(from_integers(tensor, dtype, count));
  }
  const int64_t size = (Dim(count) * size_of(dtype)).value();
  const SharedBytes data = tensor.is_external ? external_bytes(tensor, size) : stored_bytes(tensor);
  require(std::ssize(data.bytes) == size, "its type {} takes {} bytes, but it has {}",
          TensorType{dtype, to_dims(tensor.shape)}, size, data.bytes.size());
  // Nothing writes to a constant's elements.
  return Constant({dtype, tensor.shape, const_cast<std::byte*>(data.bytes.data()), data.owner});
}

SharedBytes TensorReader::stored_bytes(const TensorProto& tensor) const {
  if (tensor.raw || tensor.reals.size() == 1) {
    return {std::as_bytes(std::span(tensor.raw ? *tensor.raw : tensor.reals[0])), model_.owner};
  }
  const auto joined = std::make_shared<std::string>();
  for (const std::string_view run : tensor.reals) *joined += run;
  return {std::as_bytes(std::span(*joined)), joined};
}

SharedBytes TensorReader::external_bytes(const TensorProto& tensor, int64_t size) {
  require(!path_.empty(),
          "its data is in the file {}, which a model in memory has no folder to look in: compile "
          "the model from its path",
          quote(tensor.location));
  if (!files_.contains(tensor.location)) {
    files_.emplace(tensor.location, read_source_file(external_data_file(path_, tensor.location,
                                                                        "its external data")));
  }
  const SharedBytes& file = files_.at(tensor.location);
  const uint64_t offset = tensor.offset.empty() ? 0 : parse_count(tensor.offset, "offset");
  const uint64_t length = tensor.length.empty() ? size : parse_count(tensor.length, "length");
  require(offset <= file.bytes.size() && length <= file.bytes.size() - offset,
          "its {} bytes at offset {} run past the end of {}, which has {}: is that file cut off?",
          length, offset, quote(tensor.location), file.bytes.size());
  return {file.bytes.subspan(offset, length), file.owner};
}

}  // namespace trivet::onnx
