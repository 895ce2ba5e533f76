#include "frontend/mxnet/params.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "io/npz.h"
#include "io/source_files.h"
#include "ir/expr/scalar.h"
#include "ir/graph/primitive.h"
#include "platform/pages.h"

namespace trivet::mxnet {
namespace {

using Shape = std::vector<int64_t>;

constexpr uint64_t file_magic = 0x112;
// A record that starts with none of these is of the oldest form, and starts with its rank.
constexpr uint32_t record_v1 = 0xF993FAC8;
constexpr uint32_t record_v2 = 0xF993FAC9;
constexpr uint32_t record_v3 = 0xF993FACA;

/// A sparse tensor is made dense, so nothing in its file bounds its size.
constexpr size_t max_sparse_bytes = size_t{16} << 30;

enum class Storage : int32_t { Dense, RowSparse, CompressedRows };

/// Empty if it overflows.
std::optional<size_t> count_bytes(DType dtype, const Shape& shape) {
  auto total = static_cast<int64_t>(size_of(dtype));
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(total, size, &total)) return std::nullopt;
  }
  return total;
}

/// Takes a file's fields in order, each only if the bytes that remain hold it.
class Cursor {
 public:
  explicit Cursor(SharedBytes file) : rest_(file.bytes), owner_(std::move(file.owner)) {}

  std::span<const std::byte> take(size_t count) {
    require<InputError>(count <= rest_.size(),
                        "it is cut off: {} more bytes are due, and {} remain", count, rest_.size());
    const std::span<const std::byte> taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  template <class T>
  T number() {
    T value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  template <class T = int64_t>
  Shape sizes(int64_t rank) {
    require<InputError>(rank >= 0 && rank <= max_rank, "it has the rank {}", rank);
    Shape shape(rank);
    for (int64_t& size : shape) size = number<T>();
    return shape;
  }

  Shape shape() { return sizes(number<int32_t>()); }

  DType dtype() {
    static constexpr std::array types{DType::F32, DType::F64, DType::F16,  DType::U8,  DType::I32,
                                      DType::I8,  DType::I64, DType::Bool, DType::I16, DType::U16,
                                      DType::U32, DType::U64, DType::BF16};
    const auto code = number<uint32_t>();
    require<InputError>(code < types.size(), "it has the unknown type code {}", code);
    return types[code];
  }

  /// The device that the tensor was on does not matter.
  void skip_context() { take(2 * sizeof(int32_t)); }

  Tensor tensor(DType dtype, const Shape& shape) {
    const std::span<const std::byte> bytes = take(checked_bytes(dtype, shape));
    if (reinterpret_cast<uintptr_t>(bytes.data()) % size_of(dtype) == 0)
      return {dtype, shape, const_cast<std::byte*>(bytes.data()), owner_};
    const Tensor aligned(dtype, shape);
    std::ranges::copy(bytes, static_cast<std::byte*>(aligned.data()));
    return aligned;
  }

  static size_t checked_bytes(DType dtype, const Shape& shape) {
    const auto is_size = [](int64_t size) { return size >= 0 && size <= max_dim; };
    const std::optional<size_t> bytes = count_bytes(dtype, shape);
    require<InputError>(bytes && std::ranges::all_of(shape, is_size), "it has the shape [{}]",
                        fmt::join(shape, ","));
    return *bytes;
  }

 private:
  std::span<const std::byte> rest_;
  std::shared_ptr<const void> owner_;
};

int64_t read_index(const Tensor& indices, int64_t position, int64_t limit) {
  require<InputError>(is_integer(indices.dtype()) && position < indices.size(),
                      "its sparse indices do not fit its values");
  const int64_t index = read_element(indices, position).integer;
  require<InputError>(index >= 0 && index < limit, "it has the sparse index {}, outside [0, {})",
                      index, limit);
  return index;
}

/// Copies `count` elements.
void copy_run(const Tensor& to, int64_t place, const Tensor& from, int64_t start, int64_t count) {
  const size_t width = size_of(to.dtype());
  std::copy_n(static_cast<const std::byte*>(from.data()) + start * width, count * width,
              static_cast<std::byte*>(to.data()) + place * width);
}

void spread_rows(const Tensor& dense, const Tensor& values, const Tensor& rows) {
  if (values.size() == 0) return;
  const int64_t width = dense.size() / std::max<int64_t>(dense.shape()[0], 1);
  require<InputError>(width > 0 && values.size() % width == 0,
                      "its sparse values are not whole rows");
  for (int64_t i = 0; i < values.size() / width; ++i)
    copy_run(dense, read_index(rows, i, dense.shape()[0]) * width, values, i * width, width);
}

void spread_elements(const Tensor& dense, const Tensor& values, const Tensor& starts,
                     const Tensor& columns) {
  require<InputError>(dense.shape().size() == 2, "it has compressed rows, but is no matrix");
  const int64_t width = dense.shape()[1];
  int64_t next = 0;
  for (int64_t row = 0; next < values.size() && row < dense.shape()[0]; ++row) {
    for (const int64_t end = read_index(starts, row + 1, values.size() + 1); next < end; ++next)
      copy_run(dense, row * width + read_index(columns, next, width), values, next, 1);
  }
}

std::optional<Tensor> read_sparse(Cursor& in, Storage storage) {
  const Shape stored = in.shape();
  const Shape shape = in.shape();
  if (shape.empty()) return std::nullopt;
  in.skip_context();
  const DType dtype = in.dtype();
  std::vector<std::pair<DType, Shape>> index_types(storage == Storage::RowSparse ? 1 : 2);
  for (auto& [index_dtype, index_shape] : index_types) {
    index_dtype = in.dtype();
    index_shape = in.shape();
  }
  const Tensor values = in.tensor(dtype, stored);
  std::vector<Tensor> indices;
  for (const auto& [index_dtype, index_shape] : index_types)
    indices.push_back(in.tensor(index_dtype, index_shape));
  const size_t bytes = Cursor::checked_bytes(dtype, shape);
  require<InputError>(bytes <= max_sparse_bytes,
                      "it is sparse, and takes {} bytes when dense, over the limit of {}", bytes,
                      max_sparse_bytes);
  // Fresh pages are zeros already, and cost nothing where no value lands.
  const auto zeros = allocate_pages(bytes);
  Tensor dense(dtype, shape, zeros.get(), zeros);
  if (storage == Storage::RowSparse) {
    spread_rows(dense, values, indices[0]);
  } else {
    spread_elements(dense, values, indices[0], indices[1]);
  }
  return dense;
}

/// Empty for a placeholder, which has a name but no tensor.
std::optional<Tensor> read_record(Cursor& in) {
  const auto version = in.number<uint32_t>();
  if (version == record_v2 || version == record_v3) {
    const auto storage = in.number<Storage>();
    if (storage == Storage::RowSparse || storage == Storage::CompressedRows)
      return read_sparse(in, storage);
    require<InputError>(storage <= Storage::Dense, "it has the unknown storage type {}",
                        static_cast<int32_t>(storage));
  }
  const bool is_oldest = version < record_v1 || version > record_v3;
  const int64_t rank = is_oldest ? int64_t{version} : in.number<int32_t>();
  if (rank == -1) return std::nullopt;
  const Shape shape = is_oldest ? in.sizes<uint32_t>(rank) : in.sizes(rank);
  if (version == record_v3 ? std::ranges::count(shape, -1) > 0 : shape.empty()) return std::nullopt;
  in.skip_context();
  return in.tensor(in.dtype(), shape);
}

NamedTensors read_list(Cursor in) {
  in.take(2 * sizeof(uint64_t));  // The magic number, and a reserved field.
  const auto count = in.number<uint64_t>();
  std::vector<std::optional<Tensor>> records;
  try {
    while (records.size() < count) records.push_back(read_record(in));
  } catch (const InputError& error) {
    fail<InputError>("tensor {} of {}: {}", records.size() + 1, count, error.what());
  }
  const auto names = in.number<uint64_t>();
  require<InputError>(names == count, "it has {} tensors, but {} names", count, names);
  NamedTensors tensors;
  for (const std::optional<Tensor>& record : records) {
    const std::span<const std::byte> name = in.take(in.number<uint64_t>());
    if (record) tensors[{reinterpret_cast<const char*>(name.data()), name.size()}] = *record;
  }
  return tensors;
}

/// A file that ends within the magic number counts too: it is cut off.
bool starts_with(std::span<const std::byte> bytes, const auto& magic) {
  const auto expected = std::as_bytes(std::span(&magic, 1));
  const size_t count = std::min(bytes.size(), expected.size());
  return std::ranges::equal(bytes.first(count), expected.first(count));
}

}  // namespace

NamedTensors read_params(const std::string& path) {
  if (const SharedBytes file = map_file(path); !starts_with(file.bytes, file_magic)) {
    require<InputError>(starts_with(file.bytes, std::array{'P', 'K'}) || has_ending(path, ".npy"),
                        "{} is not an .npz file, nor a .params file of MXNet's", quote(path));
    return read_npz(path);
  }
  try {
    return read_list(Cursor(read_source_file(path)));
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", quote(path), error.what());
  }
}

bool has_prefix(std::string_view name) {
  return name.starts_with("arg:") || name.starts_with("aux:");
}

NamedTensors without_prefixes(const NamedTensors& tensors) {
  NamedTensors renamed;
  for (const auto& [name, tensor] : tensors)
    renamed[name.substr(has_prefix(name) ? 4 : 0)] = tensor;
  return renamed;
}

}  // namespace trivet::mxnet
