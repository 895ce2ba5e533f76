// The value of a constant node. Large ones are lazy: they are recipes over the mapped source file,
// carried out once, when the weights are written to their final place.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ir/expr/scalar.h"
#include "trivet/tensor.hpp"

namespace trivet {

class Constant {
 public:
  /// Writes all the elements, row-major, to aligned memory. Any thread may call it.
  using Fill = std::function<void(std::byte*)>;

  Constant() = default;
  /// The tensor may be misaligned, as one in a mapped file often is.
  explicit Constant(const Tensor& tensor);
  Constant(DType dtype, std::vector<int64_t> shape, Fill fill);

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t size() const;
  int64_t bytes() const { return size() * static_cast<int64_t>(size_of(dtype_)); }

  /// The elements, dense and aligned. They are computed anew on each call, if they need computing.
  Tensor load() const;
  /// The same, but without a copy that would only align them.
  Tensor load_unaligned() const;
  void write(std::byte* destination) const;
  /// No element is larger than this in magnitude. It is infinite if one is not finite.
  float bound() const;

  /// Whether the two are known to be the same elements in the same order, without reading them.
  bool is_same_as(const Constant& other) const;

  // Streaming transformations. None touches an element until it is loaded or written.

  static Constant concatenated(std::vector<Constant> parts, int64_t axis);
  Constant transposed(const std::vector<int64_t>& order) const;
  Constant reshaped(std::vector<int64_t> shape) const;
  Constant sliced(const std::vector<int64_t>& starts, const std::vector<int64_t>& steps,
                  std::vector<int64_t> shape) const;
  /// Whether a slice costs only its own share, and not the work of all the elements.
  bool slices_cheaply() const { return !fill_ || uncast_; }
  /// Each axis of 1 is repeated to its size in `shape`.
  Constant stretched(std::vector<int64_t> shape) const;
  /// From any type to float32, or from float32 to a 16-bit float.
  Constant cast(DType to) const;
  /// Two float32 constants under Add, Sub, Mul or Div. `other` broadcasts to this one's shape.
  Constant combined(Op op, const Constant& other) const;
  /// A float32 constant, times one factor for each position along the last axis.
  Constant scaled(const Tensor& factors) const;
  /// What `change` gives, which must treat each `run` of columns by itself. It gets one block of
  /// them at a time if this is a concatenation, so that no copy of the whole is needed.
  Constant by_columns(const std::function<Constant(const Constant&)>& change,
                      int64_t run = 1) const;
  /// As attr::Packing describes it. With a `kr` of 1, that is what the `pack` primitive gives.
  Constant packed(int64_t groups, int64_t width, int64_t kr = 1) const;

 private:
  /// A constant that `fill` makes from this one. It is given that as its first argument.
  Constant derive(std::vector<int64_t> shape,
                  const std::function<void(const Constant&, std::byte*)>& fill) const;
  /// The elements in the order that `strides_` describes, before `scales_`.
  Tensor storage() const;
  bool is_dense() const;
  /// For one with `uncast_`: those elements in this one's arrangement, before `scales_`.
  Constant uncast() const;
  bool packs_by_blocks(int64_t groups, int64_t width) const;
  /// The same elements, by a recipe that leaves no `scales_` to apply.
  Constant settled() const;

  DType dtype_ = DType::F32;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  Tensor ready_;
  std::shared_ptr<const Fill> fill_;
  std::optional<Tensor> uncast_;  ///< If set, `fill_` only widens these floats.
  /// Factors for the columns. They are applied in the elements' final place, so that scaling and
  /// packing a matrix takes no copy of it.
  std::vector<Tensor> scales_;
  /// If set, this constant is a copy of these, side by side along the last axis. Their other axes
  /// may be split otherwise. Packing reads them, and so spares the copy.
  std::shared_ptr<const std::vector<Constant>> column_blocks_;
  int depth_ = 0;  ///< How many recipes lie inside `fill_`.
};

}  // namespace trivet
