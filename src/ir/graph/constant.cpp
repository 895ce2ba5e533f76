#include "ir/graph/constant.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/expr/shape.h"
#include "support/memory.h"

namespace trivet {
namespace {

using Ints = std::vector<int64_t>;

constexpr int max_chain = 16;

Ints strides_of(const Ints& shape) {
  Ints strides;
  for (const Dim& stride : dense_strides(to_dims(shape))) strides.push_back(stride.value());
  return strides;
}

/// The strides of the same elements in `finer`, if that only splits the axes of `shape`.
std::optional<Ints> strides_when_split(const Ints& shape, const Ints& strides, const Ints& finer) {
  Ints result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t rest = shape[axis]; rest != 1;) {
      const int64_t size = result.size() < finer.size() ? finer[result.size()] : 0;
      if (size == 0 || rest % size != 0) return std::nullopt;
      rest /= size;
      result.push_back(rest * strides[axis]);
    }
  }
  result.resize(finer.size());  // Any that are left have a size of 1.
  return result;
}

/// Where each row starts, in row-major order. A row runs along the last axis.
Ints row_offsets(const Ints& shape, const Ints& strides) {
  Ints offsets{0};
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    Ints longer;
    longer.reserve(offsets.size() * shape[axis]);
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < shape[axis]; ++i) longer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

/// The strided copy that every transformation comes down to.
void copy_row(std::byte* to, const std::byte* from, int64_t count, int64_t stride, int64_t size) {
  if (stride == 1) {
    std::memcpy(to, from, count * size);
  } else if (size == 4) {  // A size that the compiler can see makes each copy one move.
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * 4, from + i * stride * 4, 4);
  } else if (size == 2) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * 2, from + i * stride * 2, 2);
  } else if (size == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
  } else {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * size, from + i * stride * size, size);
  }
}

/// Writes densely the elements of `source` that start at `first` and lie `strides` apart.
void copy_strided(std::byte* to, const Tensor& source, int64_t first, const Ints& shape,
                  const Ints& strides) {
  const auto size = static_cast<int64_t>(size_of(source.dtype()));
  for (const int64_t row : row_offsets(shape, strides)) {
    copy_row(to, static_cast<const std::byte*>(source.data()) + (first + row) * size, shape.back(),
             strides.back(), size);
    to += shape.back() * size;
  }
}

/// Copies `columns` columns of the given rows into panels of `width`, padded with zeros.
void pack_panels(std::byte* to, const std::byte* from, const Ints& rows, int64_t columns,
                 int64_t stride, int64_t width, int64_t size) {
  const int64_t depth = std::ssize(rows);
  // Where rows are contiguous, a block of them stays in cache while every panel takes its share.
  const int64_t row_block = stride == 1 ? 32 : depth;
  for (int64_t first = 0; first < depth; first += row_block) {
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t count = std::min(width, columns - column);
      for (int64_t k = first; k < std::min(first + row_block, depth); ++k) {
        std::byte* line = to + (column * depth + k * width) * size;
        copy_row(line, from + (rows[k] + column * stride) * size, count, stride, size);
        std::fill(line + count * size, line + width * size, std::byte{});
      }
    }
  }
}

/// Puts each `kr` rows of `width` elements together, as one row that has a column's side by side.
template <class Element>
void interleave_rows(Element* rows, int64_t count, int64_t width, int64_t kr) {
  std::vector<Element> old(width * kr);
  for (const Element* end = rows + count; rows != end; rows += width * kr) {
    std::copy_n(rows, width * kr, old.data());
    for (int64_t k = 0; k < kr; ++k) {
      const Element* from = old.data() + k * width;
      for (int64_t column = 0; column < width; ++column) rows[column * kr + k] = from[column];
    }
  }
}

/// Each part is a number of runs, one for each position along the axes before `axis`.
void write_joined(std::byte* to, const std::vector<Constant>& parts, int64_t runs,
                  size_t row_bytes) {
  for (const Constant& part : parts) {
    const Tensor elements = part.load();
    const size_t run_bytes = elements.bytes() / runs;
    const auto* from = static_cast<const std::byte*>(elements.data());
    for (int64_t i = 0; i < runs; ++i)
      std::copy_n(from + i * run_bytes, run_bytes, to + i * row_bytes);
    to += run_bytes;
  }
}

/// Multiplies the first elements of each row by `factors`.
void scale_rows(float* row, int64_t rows, int64_t width, std::span<const float> factors) {
  for (int64_t i = 0; i < rows; ++i, row += width) {
    for (size_t column = 0; column < factors.size(); ++column) row[column] *= factors[column];
  }
}

void scale_panels(float* panels, int64_t depth, int64_t width, std::span<const float> factors) {
  for (int64_t column = 0; column < std::ssize(factors); column += width) {
    const int64_t count = std::min(width, std::ssize(factors) - column);
    scale_rows(panels + column * depth, depth, width, factors.subspan(column, count));
  }
}

/// Converts each element by way of a float32. `from` may be misaligned.
template <class From, class To>
void convert_elements(std::byte* to, const Tensor& from) {
  // Any byte but 0 is true, and only two of them are a C++ bool.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  for (int64_t i = 0; i < from.size(); ++i) {
    Stored element{};
    std::memcpy(static_cast<void*>(&element),
                static_cast<const std::byte*>(from.data()) + i * sizeof element, sizeof element);
    reinterpret_cast<To*>(to)[i] = static_cast<To>(static_cast<float>(static_cast<From>(element)));
  }
}

/// Much the commonest cast, in a form that vectorises.
void widen_bf16(std::byte* to, const Tensor& from) {
  const auto* bytes = static_cast<const std::byte*>(from.data());
  const std::span wide(reinterpret_cast<uint32_t*>(to), from.size());
  for (size_t i = 0; i < wide.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, bytes + i * sizeof bits, sizeof bits);
    wide[i] = uint32_t{bits} << 16;
  }
}

/// Combines each element of `x`, which has `shape`, with the one of `other` that broadcasts to it.
void combine_elements(float* x, const Ints& shape, const Tensor& other, const auto& operation) {
  Ints strides = strides_of(other.shape());
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (other.shape()[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  for (const int64_t row : row_offsets(shape, strides)) {
    const float* y = other.values<float>().data() + row;
    for (int64_t i = 0; i < shape.back(); ++i, ++x) *x = operation(*x, y[i * strides.back()]);
  }
}

/// The bits of the largest magnitude among floats, which may be misaligned. Without its sign, a
/// float orders as its bits do, and a NaN comes last.
template <class Bits>
Scalar largest_magnitude(const Tensor& floats, DType bits_type) {
  std::array<Bits, 64> run{};
  std::array<Bits, 64> largest{};
  const auto* bytes = static_cast<const std::byte*>(floats.data());
  for (size_t done = 0; done < floats.bytes(); done += sizeof run) {
    std::memcpy(run.data(), bytes + done, std::min(sizeof run, floats.bytes() - done));
    for (size_t i = 0; i < run.size(); ++i)
      largest[i] = std::max<Bits>(largest[i], run[i] & std::numeric_limits<Bits>::max());
  }
  return reinterpret(make_integer(bits_type, std::ranges::max(largest)), floats.dtype());
}

float bound_of(const Tensor& floats) {
  const Scalar largest = is_half(floats.dtype()) ? largest_magnitude<int16_t>(floats, DType::I16)
                                                 : largest_magnitude<int32_t>(floats, DType::I32);
  return std::isnan(largest.real) ? std::numeric_limits<float>::infinity()
                                  : static_cast<float>(largest.real);
}

}  // namespace

Constant::Constant(const Tensor& tensor)
    : dtype_(tensor.dtype()),
      shape_(tensor.shape()),
      strides_(strides_of(shape_)),
      ready_(tensor) {}

Constant::Constant(DType dtype, Ints shape, Fill fill)
    : dtype_(dtype),
      shape_(std::move(shape)),
      strides_(strides_of(shape_)),
      fill_(std::make_shared<Fill>(std::move(fill))) {}

int64_t Constant::size() const { return product(to_dims(shape_)).value(); }

bool Constant::is_dense() const {
  const Ints dense = strides_of(shape_);
  for (size_t i = 0; i < shape_.size(); ++i) {
    if (shape_[i] > 1 && strides_[i] != dense[i]) return false;
  }
  return true;
}

bool Constant::is_same_as(const Constant& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ && strides_ == other.strides_ &&
         fill_ == other.fill_ && ready_.data() == other.ready_.data() && scales_.empty() &&
         other.scales_.empty();
}

Tensor Constant::storage() const {
  if (!fill_) return ready_;
  Tensor tensor(dtype_, {size()});
  if (size() > 0) (*fill_)(static_cast<std::byte*>(tensor.data()));
  return tensor;
}

Tensor Constant::load() const {
  Tensor tensor = load_unaligned();
  if (reinterpret_cast<uintptr_t>(tensor.data()) % size_of(dtype_) == 0) return tensor;
  tensor = Tensor(dtype_, shape_);
  write(static_cast<std::byte*>(tensor.data()));
  return tensor;
}

Tensor Constant::load_unaligned() const {
  if (!fill_ && scales_.empty() && is_dense()) {
    return {dtype_, shape_, ready_.data(), std::make_shared<Tensor>(ready_)};
  }
  Tensor tensor(dtype_, shape_);
  write(static_cast<std::byte*>(tensor.data()));
  return tensor;
}

void Constant::write(std::byte* destination) const {
  if (size() == 0) return;
  if (!is_dense()) {
    copy_strided(destination, storage(), 0, shape_, strides_);
  } else if (fill_) {
    (*fill_)(destination);
  } else {
    std::memcpy(destination, ready_.data(), ready_.bytes());
  }
  for (const Tensor& factors : scales_) {
    scale_rows(reinterpret_cast<float*>(destination), size() / shape_.back(), shape_.back(),
               factors.values<float>());
  }
}

float Constant::bound() const {
  invariant(compute_type(dtype_) == DType::F32, "only floats of up to 32 bits have a bound");
  if (column_blocks_) {
    float most = 0;
    for (const Constant& block : *column_blocks_) most = std::max(most, block.bound());
    return most;
  }
  float largest = bound_of(uncast_ ? *uncast_ : storage());
  for (const Tensor& factors : scales_) {
    if (std::isfinite(largest)) largest *= bound_of(factors);
  }
  return largest;
}

Constant Constant::settled() const {
  return scales_.empty() ? *this : derive(shape_, &Constant::write);
}

Constant Constant::derive(Ints shape,
                          const std::function<void(const Constant&, std::byte*)>& fill) const {
  // Recipes run recursively, so a long chain of them is cut by carrying out what it has so far.
  Constant source = *this;
  if (depth_ == max_chain) {
    source.ready_ = storage();
    source.fill_ = nullptr;
    source.depth_ = 0;
  }
  Constant result(dtype_, std::move(shape), [source, fill](std::byte* to) { fill(source, to); });
  result.depth_ = source.depth_ + 1;
  return result;
}

Constant Constant::concatenated(std::vector<Constant> parts, int64_t axis) {
  const auto shared = std::make_shared<const std::vector<Constant>>(std::move(parts));
  const DType type = shared->front().dtype_;
  Ints shape = shared->front().shape_;
  shape[axis] = 0;
  for (const Constant& each : *shared) shape[axis] += each.shape_[axis];
  const int64_t runs = product(part(to_dims(shape), 0, axis)).value();
  const size_t row_bytes = product(part(to_dims(shape), axis)).value() * size_of(type);
  Constant result(type, shape, [=](std::byte* to) { write_joined(to, *shared, runs, row_bytes); });
  if (axis + 1 == std::ssize(shape)) result.column_blocks_ = shared;
  return result;
}

Constant Constant::transposed(const Ints& order) const {
  const bool keeps_columns = order.empty() || order.back() + 1 == std::ssize(order);
  Constant result = keeps_columns ? *this : settled();
  result.shape_ = permute(result.shape_, order);
  result.strides_ = permute(result.strides_, order);
  result.column_blocks_ = nullptr;
  return result;
}

Constant Constant::reshaped(Ints shape) const {
  const std::optional<Ints> strides =
      is_dense() ? strides_of(shape) : strides_when_split(shape_, strides_, shape);
  const bool keeps_columns = !shape.empty() && !shape_.empty() && shape.back() == shape_.back();
  if (!strides || (!scales_.empty() && !keeps_columns)) {
    Constant copy = derive(std::move(shape), &Constant::write);
    if (keeps_columns) copy.column_blocks_ = std::make_shared<std::vector<Constant>>(1, *this);
    return copy;
  }
  Constant result = *this;
  if (!keeps_columns) result.column_blocks_ = nullptr;
  result.strides_ = *strides;
  result.shape_ = std::move(shape);
  return result;
}

Constant Constant::sliced(const Ints& starts, const Ints& steps, Ints shape) const {
  if (shape.empty()) return *this;
  int64_t first = 0;
  Ints strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    first += starts[axis] * strides_[axis];
    strides.push_back(shape[axis] > 1 ? steps[axis] * strides_[axis] : 0);
  }
  const auto fill = [=](const Constant& self, std::byte* to) {
    copy_strided(to, self.storage(), first, shape, strides);
  };
  Constant result = uncast_ ? uncast().derive(shape, fill).cast(dtype_) : derive(shape, fill);
  for (const Tensor& factors : scales_)
    result.scales_.push_back(
        Constant(factors).sliced({starts.back()}, {steps.back()}, {shape.back()}).load());
  return result;
}

Constant Constant::uncast() const {
  Constant result(*uncast_);
  result.shape_ = shape_;
  result.strides_ = strides_;
  return result;
}

Constant Constant::stretched(Ints shape) const {
  if (shape == shape_) return *this;
  Ints strides = strides_of(shape_);
  for (size_t axis = 0; axis < shape.size(); ++axis) strides[axis] *= shape_[axis] == 1 ? 0 : 1;
  const auto fill = [shape, strides](const Constant& self, std::byte* to) {
    copy_strided(to, self.load_unaligned(), 0, shape, strides);
  };
  return derive(std::move(shape), fill);
}

Constant Constant::cast(DType to) const {
  const Constant source = settled();
  // The elements keep the order that they are stored in, so this is one pass from front to back.
  Constant result = source.derive(shape_, [to](const Constant& self, std::byte* destination) {
    if (to == DType::F16) return convert_elements<float, Float16>(destination, self.storage());
    if (to == DType::BF16) return convert_elements<float, BFloat16>(destination, self.storage());
    if (self.dtype_ == DType::BF16) return widen_bf16(destination, self.storage());
    dispatch(self.dtype_,
             [&]<class T>(T) { convert_elements<T, float>(destination, self.storage()); });
  });
  result.dtype_ = to;
  result.strides_ = source.strides_;
  if (is_half(dtype_) && !source.fill_) result.uncast_ = source.ready_;
  return result;
}

Constant Constant::combined(Op op, const Constant& other) const {
  // Loading `other` now keeps a recipe a chain. As a tree, its work could grow exponentially.
  return derive(shape_, [op, values = other.load()](const Constant& self, std::byte* to) {
    self.write(to);
    const auto by = [&](const auto& operation) {
      combine_elements(reinterpret_cast<float*>(to), self.shape_, values, operation);
    };
    switch (op) {
      case Op::Add: return by(std::plus());
      case Op::Sub: return by(std::minus());
      case Op::Mul: return by(std::multiplies());
      case Op::Div: return by(std::divides());
      default: bug("constants do not combine by this operation");
    }
  });
}

Constant Constant::scaled(const Tensor& factors) const {
  Constant result = scales_.size() < max_chain ? *this : settled();
  result.scales_.push_back(factors);
  result.column_blocks_ = nullptr;
  return result;
}

Constant Constant::by_columns(const std::function<Constant(const Constant&)>& change,
                              int64_t run) const {
  const auto has_these_rows = [&](const Constant& block) {
    return std::equal(shape_.begin(), shape_.end() - 1, block.shape_.begin(),
                      block.shape_.end() - 1);
  };
  if (!packs_by_blocks(1, run) || !std::ranges::all_of(*column_blocks_, has_these_rows))
    return change(*this);
  std::vector<Constant> blocks;
  for (const Constant& block : *column_blocks_) blocks.push_back(block.by_columns(change, run));
  return concatenated(std::move(blocks), std::ssize(shape_) - 1);
}

bool Constant::packs_by_blocks(int64_t groups, int64_t width) const {
  if (!column_blocks_) return false;
  return std::all_of(
      column_blocks_->begin(), column_blocks_->end() - 1,
      [&](const Constant& block) { return groups == 1 && block.shape_.back() % width == 0; });
}

Constant Constant::packed(int64_t groups, int64_t width, int64_t kr) const {
  if (kr > 1) {
    const Constant panels = packed(groups, width);
    Ints shape = panels.shape_;
    shape.end()[-2] /= kr;
    shape.back() *= kr;
    return panels.derive(shape, [width, kr](const Constant& self, std::byte* to) {
      self.write(to);
      dispatch(self.dtype_, [&]<class T>(T) {
        using Element = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
        interleave_rows(reinterpret_cast<Element*>(to), self.size(), width, kr);
      });
    });
  }
  const int64_t columns = shape_.back() / groups;
  Ints shape{groups, ceil_div(columns, width)};
  shape.insert(shape.end(), shape_.begin(), shape_.end() - 1);
  shape.push_back(width);
  if (packs_by_blocks(groups, width)) {
    return {dtype_, shape, [groups, width, blocks = column_blocks_](std::byte* to) {
              for (const Constant& block : *blocks) {
                const Constant panels = block.packed(groups, width);
                panels.write(to);
                to += panels.bytes();
              }
            }};
  }
  return derive(shape, [groups, columns, width](const Constant& self, std::byte* to) {
    const Tensor source = self.storage();
    const Ints rows = row_offsets(self.shape_, self.strides_);
    const int64_t stride = self.strides_.back();
    const auto size = static_cast<int64_t>(size_of(self.dtype_));
    for (int64_t g = 0; g < groups; ++g) {
      std::byte* panels = to + g * round_up(columns, width) * std::ssize(rows) * size;
      pack_panels(panels,
                  static_cast<const std::byte*>(source.data()) + g * columns * stride * size, rows,
                  columns, stride, width, size);
      for (const Tensor& factors : self.scales_) {
        scale_panels(reinterpret_cast<float*>(panels), std::ssize(rows), width,
                     factors.values<float>().subspan(g * columns, columns));
      }
    }
  });
}

}  // namespace trivet
