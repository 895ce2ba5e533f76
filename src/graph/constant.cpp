#include "graph/constant.h"

#include <algorithm>
#include <cstring>

#include "expr/shape.h"
#include "support/memory.h"

namespace trivet {
namespace {

using Ints = std::vector<int64_t>;

Ints strides_of(const Ints& shape) {
  Ints strides;
  for (const Dim& stride : dense_strides(to_dims(shape))) strides.push_back(stride.value());
  return strides;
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
void copy_row(std::byte* to, const std::byte* from, int64_t count, int64_t stride, size_t size) {
  if (stride == 1) {
    std::memcpy(to, from, count * size);
  } else if (size == 4) {  // A size that the compiler can see makes each copy one move.
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * 4, from + i * stride * 4, 4);
  } else {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * size, from + i * stride * size, size);
  }
}

/// Copies `columns` columns of the given rows into panels of `width`, padded with zeros.
void pack_panels(float* to, const std::byte* from, const Ints& rows, int64_t columns,
                 int64_t stride, int64_t width) {
  const int64_t depth = std::ssize(rows);
  // Where rows are contiguous, a band of them stays in cache while every panel takes its share.
  const int64_t band = stride == 1 ? 32 : depth;
  for (int64_t first = 0; first < depth; first += band) {
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t count = std::min(width, columns - column);
      for (int64_t k = first; k < std::min(first + band, depth); ++k) {
        float* line = to + column * depth + k * width;
        copy_row(reinterpret_cast<std::byte*>(line),
                 from + (rows[k] + column * stride) * sizeof(float), count, stride, sizeof(float));
        std::fill(line + count, line + width, 0.0F);
      }
    }
  }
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

Tensor Constant::storage() const {
  if (!fill_) return ready_;
  Tensor tensor(dtype_, {size()});
  (*fill_)(static_cast<std::byte*>(tensor.data()));
  return tensor;
}

Tensor Constant::load() const {
  const bool aligned = reinterpret_cast<uintptr_t>(ready_.data()) % size_of(dtype_) == 0;
  if (!fill_ && aligned && is_dense()) {
    return {dtype_, shape_, ready_.data(), std::make_shared<Tensor>(ready_)};
  }
  Tensor tensor(dtype_, shape_);
  write(static_cast<std::byte*>(tensor.data()));
  return tensor;
}

void Constant::write(std::byte* destination) const {
  if (size() == 0) return;
  if (is_dense()) {
    if (fill_) {
      (*fill_)(destination);
    } else {
      std::memcpy(destination, ready_.data(), ready_.bytes());
    }
    return;
  }
  const Tensor source = storage();
  const size_t element = size_of(dtype_);
  for (const int64_t row : row_offsets(shape_, strides_)) {
    copy_row(destination, static_cast<const std::byte*>(source.data()) + row * element,
             shape_.back(), strides_.back(), element);
    destination += shape_.back() * element;
  }
}

Constant Constant::transposed(const Ints& order) const {
  Constant result = *this;
  result.shape_ = permute(shape_, order);
  result.strides_ = permute(strides_, order);
  return result;
}

Constant Constant::reshaped(Ints shape) const {
  if (!is_dense())
    return {dtype_, std::move(shape), [self = *this](std::byte* to) { self.write(to); }};
  Constant result = *this;
  result.strides_ = strides_of(shape);
  result.shape_ = std::move(shape);
  return result;
}

Constant Constant::scaled(int64_t axis, const Constant& factors) const {
  // The elements keep the order that they are stored in, so this is one pass from front to back.
  Constant result(dtype_, shape_, [self = *this, axis, factors](std::byte* destination) {
    const Tensor source = self.storage();
    const Tensor scales = factors.load();
    std::memcpy(destination, source.data(), source.bytes());
    auto* next = reinterpret_cast<float*>(destination);
    for (const float* end = next + source.size(); next != end;) {
      for (const float scale : scales.values<float>()) {
        for (int64_t i = 0; i < self.strides_[axis]; ++i) *next++ *= scale;
      }
    }
  });
  result.strides_ = strides_;
  return result;
}

Constant Constant::packed(int64_t groups, int64_t width) const {
  const int64_t columns = shape_.back() / groups;
  Ints shape{groups, ceil_div(columns, width)};
  shape.insert(shape.end(), shape_.begin(), shape_.end() - 1);
  shape.push_back(width);
  return {
      dtype_, shape, [self = *this, groups, columns, width](std::byte* destination) {
        const Tensor source = self.storage();
        const Ints rows = row_offsets(self.shape_, self.strides_);
        const int64_t stride = self.strides_.back();
        for (int64_t g = 0; g < groups; ++g) {
          pack_panels(
              reinterpret_cast<float*>(destination) + g * round_up(columns, width) * rows.size(),
              static_cast<const std::byte*>(source.data()) + g * columns * stride * sizeof(float),
              rows, columns, stride, width);
        }
      }};
}

}  // namespace trivet
