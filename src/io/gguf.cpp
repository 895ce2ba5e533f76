#include "io/gguf.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "support/error.h"

namespace trivet {
namespace {

using Bytes = std::span<const std::byte>;
using Type = GgufValue::Type;

constexpr std::string_view magic = "GGUF";
// The format's own.
constexpr uint32_t max_rank = 4;
constexpr int64_t usual_alignment = 32;
constexpr size_t max_name_bytes = 65535;
/// Of a tensor's elements: a trillion.
constexpr uint64_t max_size = uint64_t{1} << 40;
/// Of the tensors, and of the keys. Each takes many more bytes here than in the file.
constexpr uint64_t max_count = 1 << 17;

/// Calls `use` with a zero of the C++ type that holds a number or a flag.
auto with_number_type(Type type, const auto& use) {
  switch (type) {
    case Type::U8:
    case Type::Bool: return use(uint8_t{});
    case Type::I8: return use(int8_t{});
    case Type::U16: return use(uint16_t{});
    case Type::I16: return use(int16_t{});
    case Type::U32: return use(uint32_t{});
    case Type::I32: return use(int32_t{});
    case Type::U64: return use(uint64_t{});
    case Type::I64: return use(int64_t{});
    case Type::F32: return use(float{});
    case Type::F64: return use(double{});
    default: fail("the metadata has a value of the unknown type {}", static_cast<uint32_t>(type));
  }
}

size_t size_of_number(Type type) {
  return with_number_type(type, [](auto zero) { return sizeof zero; });
}

/// Reads the fields of a header in order. Nothing is allocated for a count that it has read, so a
/// false one only makes it reach the end.
class Cursor {
 public:
  explicit Cursor(Bytes bytes) : rest_(bytes) {}

  Bytes rest() const { return rest_; }

  Bytes take(uint64_t count, size_t each = 1) {
    require(count <= rest_.size() / each, "it ends within its header, so is cut off or damaged");
    const Bytes taken = rest_.first(count * each);
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class T>
  T read() {
    T value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text() {
    const Bytes bytes = take(read<uint64_t>());
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  std::string name() {
    const std::string_view name = text();
    require(name.size() <= max_name_bytes, "it has a name of {} bytes, so is damaged", name.size());
    return std::string(name);
  }

 private:
  Bytes rest_;
};

void check_version(uint32_t version) {
  require(version == 0 || (version & 0xffff) != 0, "it is big-endian, which is not supported");
  require(version == 2 || version == 3, "it has version {} of GGUF, where 2 or 3 is needed",
          version);
}

GgufValue read_value(Cursor& cursor, const std::string& key) {
  Type type = cursor.read<Type>();
  const bool is_list = type == Type::List;
  if (is_list) type = cursor.read<Type>();
  require(type != Type::List, "{} is a list of lists, which is not supported", quote(key));
  const uint64_t count = is_list ? cursor.read<uint64_t>() : 1;
  if (type != Type::Text) return {key, type, is_list, cursor.take(count, size_of_number(type))};
  const Bytes from = cursor.rest();
  for (uint64_t i = 0; i < count; ++i) cursor.text();
  return {key, type, is_list, from.first(from.size() - cursor.rest().size())};
}

/// A row of the table of tensors.
struct Entry {
  std::string name;
  GgufTensor tensor;
  uint64_t offset;
  uint64_t bytes;
};

Entry read_entry(Cursor& cursor) {
  const std::string name = cursor.name();
  const auto rank = cursor.read<uint32_t>();
  require(rank <= max_rank, "tensor {} has {} axes, so is damaged", quote(name), rank);
  std::vector<int64_t> shape(std::max(rank, 1U), 1);
  uint64_t size = 1;
  for (uint32_t axis = rank; axis-- > 0;) {
    const auto length = cursor.read<uint64_t>();
    require(length > 0 && length <= max_size / size, "tensor {} has an axis of {}, so is damaged",
            quote(name), length);
    shape[axis] = static_cast<int64_t>(length);
    size *= length;
  }
  const auto id = cursor.read<uint32_t>();
  const auto* type = std::ranges::find(ggml_types, id, &GgmlType::id);
  require(type != ggml_types.end(), "tensor {} has the unknown type {}", quote(name), id);
  require(shape.back() % type->elements == 0,
          "tensor {} has rows of {}, which are not whole blocks of {}", quote(name), shape.back(),
          type->name);
  // By itself, since GCC 12 destroys a nested aggregate twice if a later member throws.
  const auto offset = cursor.read<uint64_t>();
  return {name, {type, shape}, offset, size / type->elements * type->bytes};
}

/// Each tensor must follow the one before it, as llama.cpp demands too. So a damaged type or shape
/// shows, and no bytes serve twice.
void place_tensors(GgufFile& file, std::vector<Entry> entries, size_t header_bytes) {
  const GgufValue given = file["general.alignment"];
  const auto alignment = static_cast<uint64_t>(given.count_or(usual_alignment));
  if (!std::has_single_bit(alignment)) given.refuse("a power of 2");
  const auto aligned = [&](uint64_t place) { return (place + alignment - 1) & -alignment; };
  const Bytes all = file.content.bytes;
  const uint64_t start = aligned(header_bytes);
  uint64_t next = 0;
  for (auto& [name, tensor, offset, bytes] : entries) {
    require(offset == next, "tensor {} starts at byte {} of the data and not at {}, so is damaged",
            quote(name), offset, next);
    require(start + offset + bytes <= all.size(),
            "tensor {} ends at byte {}, but there are only {}: is the file cut off?", quote(name),
            start + offset + bytes, all.size());
    tensor.data = {all.subspan(start + offset, bytes), file.content.owner};
    require(file.tensors.emplace(name, std::move(tensor)).second, "it has the tensor {} twice",
            quote(name));
    next = aligned(offset + bytes);
  }
}

}  // namespace

double GgufValue::element(size_t position) const {
  return with_number_type(*type_, [&]<class T>(T) {
    return static_cast<double>(Cursor(bytes_.subspan(position * sizeof(T))).read<T>());
  });
}

bool GgufValue::is_set() const {
  if (is_number()) return element(0) != 0;
  return type_ && (is_list_ ? !bytes_.empty() : !text().empty());
}

bool GgufValue::flag_or(bool otherwise) const {
  if (is_null()) return otherwise;
  if (type_ != Type::Bool || is_list_) refuse("true or false");
  return is_set();
}

int64_t GgufValue::integer(int64_t least, int64_t most) const {
  const double value = is_number() ? element(0) : NAN;
  if (value != std::floor(value) || value < static_cast<double>(least) ||
      value > static_cast<double>(most))
    refuse(fmt::format("an integer from {} to {}", least, most));
  return static_cast<int64_t>(value);
}

double GgufValue::number() const {
  if (!is_number() || !std::isfinite(element(0))) refuse("a finite number");
  return element(0);
}

std::string_view GgufValue::text() const {
  if (type_ != Type::Text || is_list_) refuse("a string");
  return Cursor(bytes_).text();
}

std::vector<double> GgufValue::numbers(size_t count) const {
  if (!is_list_ || type_ == Type::Text || bytes_.size() / size_of_number(*type_) != count)
    refuse(fmt::format("a list of {} numbers", count));
  std::vector<double> all(count);
  for (size_t i = 0; i < count; ++i) {
    all[i] = element(i);
    if (!std::isfinite(all[i])) refuse("a list of finite numbers");
  }
  return all;
}

std::vector<std::string_view> GgufValue::texts() const {
  if (type_ != Type::Text || !is_list_) refuse("a list of strings");
  std::vector<std::string_view> all;
  for (Cursor cursor(bytes_); !cursor.rest().empty();) all.push_back(cursor.text());
  return all;
}

void GgufValue::refuse(std::string_view expected) const {
  constexpr size_t max_shown = 256;
  std::string found = is_list_ ? "another list" : "missing";
  if (type_ && !is_list_)
    found = is_number() ? fmt::to_string(element(0)) : quote(text().substr(0, max_shown));
  fail("{} is {}, but should be {}", quote(key_), found, expected);
}

GgufValue GgufFile::operator[](const std::string& key) const {
  const auto found = metadata.find(key);
  return found == metadata.end() ? GgufValue(key) : found->second;
}

bool is_gguf(Bytes content) {
  return content.size() >= magic.size() &&
         std::memcmp(content.data(), magic.data(), magic.size()) == 0;
}

GgufFile read_gguf(const SharedBytes& content) {
  require(is_gguf(content.bytes), "it does not begin as a GGUF file does");
  Cursor cursor(content.bytes.subspan(magic.size()));
  check_version(cursor.read<uint32_t>());
  const auto tensors = cursor.read<uint64_t>();
  const auto keys = cursor.read<uint64_t>();
  require(std::max(tensors, keys) <= max_count,
          "it claims {} tensors and {} keys, where {} of each is the most", tensors, keys,
          max_count);
  GgufFile file{content};
  for (uint64_t i = 0; i < keys; ++i) {
    const std::string key = cursor.name();
    require(file.metadata.emplace(key, read_value(cursor, key)).second, "it has the key {} twice",
            quote(key));
  }
  std::vector<Entry> entries;
  for (uint64_t i = 0; i < tensors; ++i) entries.push_back(read_entry(cursor));
  place_tensors(file, std::move(entries), content.bytes.size() - cursor.rest().size());
  return file;
}

}  // namespace trivet
