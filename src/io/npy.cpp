#include "io/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "support/dtype.h"
#include "support/memory.h"

namespace trivet {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// Without its mark of byte order: "f4" for float32. NumPy saves bfloat16 as two opaque bytes.
std::string type_code(DType type) {
  return (type == DType::BF16 ? 'V' : dtype_name(type)[0]) + std::to_string(size_of(type));
}

/// As in {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class Header {
 public:
  explicit Header(std::string text) : text_(std::move(text)) { std::erase(text_, ' '); }

  DType dtype() const {
    const std::string_view code = between("'descr':'", '\'');
    for (int i = 0; i < dtype_count; ++i) {
      const auto type = static_cast<DType>(i);
      if (code.find_first_of("<>|") == 0 && code.substr(1) == type_code(type)) return type;
    }
    fail<InputError>("its element type is {}, not a bool, integer or float", quote(code));
  }

  std::vector<int64_t> shape() const {
    std::vector<int64_t> shape;
    for (std::string_view rest = between("'shape':(", ')'); !rest.empty();) {
      const auto [end, error] = std::from_chars(rest.begin(), rest.end(), shape.emplace_back());
      require<InputError>(error == std::errc() && shape.back() >= 0, "its shape is damaged");
      rest = {end, rest.end()};
      if (rest.starts_with('L')) rest.remove_prefix(1);  // Python 2's long integers.
      if (rest.starts_with(',')) rest.remove_prefix(1);
    }
    return shape;
  }

  bool big_endian() const { return between("'descr':'", '\'').starts_with('>'); }
  bool column_major() const { return text_.find("'fortran_order':True") != std::string::npos; }

 private:
  std::string_view between(std::string_view opening, char closing) const {
    const size_t start = text_.find(opening);
    const size_t end =
        start == std::string::npos ? start : text_.find(closing, start + opening.size());
    require<InputError>(end != std::string::npos, "its header does not describe a plain array");
    return std::string_view(text_).substr(0, end).substr(start + opening.size());
  }

  std::string text_;
};

/// As in NumPy, the other sizes of an empty array must not overflow either: its strides would.
bool takes_exactly(uint64_t bytes, DType dtype, const std::vector<int64_t>& shape) {
  auto total = static_cast<int64_t>(size_of(dtype));
  for (const int64_t length : shape) {
    if (length != 0 && __builtin_mul_overflow(total, length, &total)) return false;
  }
  return bytes == (std::ranges::count(shape, 0) > 0 ? 0 : total);
}

void reverse_each(std::span<std::byte> elements, size_t width) {
  for (size_t at = 0; at < elements.size(); at += width)
    std::ranges::reverse(elements.subspan(at, width));
}

Tensor to_row_major(const Tensor& columns) {
  Tensor rows(columns.dtype(), columns.shape());
  const size_t width = size_of(rows.dtype());
  for (int64_t from = 0; from < rows.size(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t length : rows.shape()) {
      to = (to * length) + (rest % length);
      rest /= length;
    }
    std::memcpy(static_cast<char*>(rows.data()) + (to * width),
                static_cast<const char*>(columns.data()) + (from * width), width);
  }
  return rows;
}

}  // namespace

ArrayStream::ArrayStream(const Tensor& whole)
    : dtype_(whole.dtype()),
      shape_(whole.shape()),
      read_([whole, next = static_cast<const std::byte*>(whole.data())](
                std::span<std::byte> bytes) mutable {
        std::copy_n(std::exchange(next, next + bytes.size()), bytes.size(), bytes.begin());
      }) {}

ArrayStream::ArrayStream(uint64_t file_bytes, const ReadBytes& read) : read_(read) {
  uint64_t left = file_bytes;
  const auto text_of = [&](size_t bytes) {
    require<InputError>(bytes <= left, "it is cut off within its header");
    left -= bytes;
    std::string text(bytes, '\0');
    read_(std::as_writable_bytes(std::span(text)));
    return text;
  };
  require<InputError>(text_of(magic.size()) == magic, "it is not a NumPy array");
  const size_t length_bytes = text_of(2)[0] == 1 ? 2 : 4;  // By the format's major version.
  uint32_t length = 0;
  std::memcpy(&length, text_of(length_bytes).data(), length_bytes);
  const Header header(text_of(length));

  dtype_ = header.dtype();
  shape_ = header.shape();
  is_big_endian_ = header.big_endian();
  require<InputError>(takes_exactly(left, dtype_, shape_), "it has {} bytes for {}[{}]", left,
                      dtype_name(dtype_), fmt::join(shape_, ","));
  if (header.column_major()) *this = ArrayStream(to_row_major(take(shape_)));
}

Tensor ArrayStream::take(const std::vector<int64_t>& shape) {
  const Tensor tensor(dtype_, shape);
  const std::span elements(static_cast<std::byte*>(tensor.data()), tensor.bytes());
  read_(elements);
  if (is_big_endian_) reverse_each(elements, size_of(dtype_));
  return tensor;
}

Tensor read_npy(uint64_t file_bytes, const ReadBytes& read) {
  ArrayStream array(file_bytes, read);
  return array.take(array.shape());
}

std::string npy_header(const Tensor& tensor) {
  std::string dict = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}",
                                 type_code(tensor.dtype()), fmt::join(tensor.shape(), ", "),
                                 tensor.shape().size() == 1 ? "," : "");
  // The format pads the header with spaces and a newline, so that the elements are aligned.
  constexpr int64_t prefix_bytes = magic.size() + 4;
  const int64_t length = round_up(prefix_bytes + std::ssize(dict) + 1, 64) - prefix_bytes;
  dict.resize(length - 1, ' ');
  const std::string version_and_length{1, 0, static_cast<char>(length),
                                       static_cast<char>(length >> 8)};
  return std::string(magic) + version_and_length + dict + '\n';
}

}  // namespace trivet
