// A GEMM as a GPU's blocks see it: for each item, one matrix times another.
#pragma once

#include <functional>

#include "backend/gemm.h"
#include "target/gpu.h"

namespace trivet::cuda {

/// Where a matrix has one of its elements.
struct Element {
  Dims index;       ///< Into the matrix's value.
  Dims conditions;  ///< If any is negative, the element is 0 and `index` is out of range.
};

/// One of the two matrices. Its lines are the result's rows, or the result's columns.
struct Operand {
  Value value;
  Dim lines;
  Dim depth;
  int64_t panel = 0;  ///< How many lines are packed side by side, if they are.
  std::function<Element(const Dim& line, const Dim& k)> element;
  std::optional<DType> rounded_to;

  DType type() const { return rounded_to.value_or(value.dtype()); }
};

bool has_tensor_cores(const Gpu& gpu, DType type);

/// Whether a group checks an index or a divisor. A thread ends at a bad one, and must not while
/// others wait for it to multiply.
bool may_fail(const Graph& body);

/// The pixels of all of a convolution's images are rows of one matrix, so only groups are items.
struct GpuGemm : Gemm {
  explicit GpuGemm(Value anchor);

  Operand left(const Dims& item) const;
  Operand right(const Dims& item) const;

  /// Whether both operands are of a 16-bit type that the GPU's tensor cores multiply.
  bool suits_tensor_cores(const Gpu& gpu) const;
  /// Whether the rows' runs in memory are too short or too ragged to be copied in chunks.
  bool has_ragged_rows() const;
  /// Of the wider operand.
  int element_bytes() const;
};

}  // namespace trivet::cuda
