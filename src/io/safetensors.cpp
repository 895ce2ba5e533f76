#include "io/safetensors.h"

#include <cstring>

#include "io/json.h"
#include "support/dtype.h"

namespace trivet {
namespace {

/// The format's own limit.
constexpr uint64_t max_header_bytes = 100'000'000;
/// Of an axis or of the data: a tebibyte.
constexpr int64_t max_extent = int64_t{1} << 40;

StoredTensor read_entry(const std::string& name, const Json& entry, const SharedBytes& data,
                        const std::string& place) {
  StoredTensor tensor{name, entry["dtype"].text()};
  for (const Json& size : entry["shape"].elements())
    tensor.shape.push_back(size.integer(0, max_extent));
  const std::vector<Json> offsets = entry["data_offsets"].elements();
  if (offsets.size() != 2) entry["data_offsets"].refuse("two integers");
  const int64_t begin = offsets[0].integer(0, max_extent);
  const int64_t end = offsets[1].integer(begin, max_extent);
  require(end <= std::ssize(data.bytes),
          "tensor {} ends at byte {} of the data in {}, which has {}: is that file cut off?",
          quote(name), end, place, data.bytes.size());
  tensor.data = {data.bytes.subspan(begin, end - begin), data.owner};
  return tensor;
}

/// It divides, since the product of a damaged shape could overflow.
bool fills(const std::vector<int64_t>& shape, int64_t element_bytes, int64_t bytes) {
  for (const int64_t size : shape) {
    if (size == 0 || bytes % size != 0) return false;
    bytes /= size;
  }
  return bytes == element_bytes;
}

}  // namespace

Tensor StoredTensor::floats() const {
  static const std::map<std::string, DType> types{
      {"F32", DType::F32}, {"F16", DType::F16}, {"BF16", DType::BF16}};
  require(types.contains(type), "tensor {} has the type {}, where F32, F16 or BF16 is needed",
          quote(name), quote(type));
  const DType dtype = types.at(type);
  require(fills(shape, static_cast<int64_t>(size_of(dtype)), std::ssize(data.bytes)),
          "tensor {} has {} bytes, which does not fit its type {}[{}]", quote(name),
          data.bytes.size(), dtype, fmt::join(shape, ","));
  // Nothing writes to a checkpoint's elements.
  return {dtype, shape, const_cast<std::byte*>(data.bytes.data()), data.owner};
}

StoredTensors read_safetensors(const SharedBytes& file, const std::string& place) {
  uint64_t length = 0;
  require(file.bytes.size() >= sizeof length, "{} has only {} bytes", place, file.bytes.size());
  std::memcpy(&length, file.bytes.data(), sizeof length);
  const std::span<const std::byte> rest = file.bytes.subspan(sizeof length);
  require(length <= rest.size() && length <= max_header_bytes,
          "{} is damaged, or is no safetensors file: it has {} bytes, and claims a header of {}",
          place, file.bytes.size(), length);
  const Json header({reinterpret_cast<const char*>(rest.data()), length}, "the header of " + place);
  StoredTensors tensors;
  for (const std::string& name : header.keys()) {
    if (name == "__metadata__") continue;
    tensors.emplace(name,
                    read_entry(name, header[name], {rest.subspan(length), file.owner}, place));
  }
  return tensors;
}

}  // namespace trivet
