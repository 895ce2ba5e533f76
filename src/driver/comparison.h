// Comparing a tensor with what it should be.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "trivet/tensor.hpp"

namespace trivet {

/// A float may be off by `atol + rtol * |expected|`, as in NumPy. What is left out follows from the
/// element type. Integers must be equal, and so must infinities; a NaN equals a NaN.
struct Tolerance {
  std::optional<double> rtol;
  std::optional<double> atol;
  /// If set, a float tensor is judged as a whole instead: by its `relative_error`.
  std::optional<double> relative;
};

/// Wide enough for the rounding of a deep network, whose activations are of the order of 1.
Tolerance usual_tolerance(DType type);

struct Comparison {
  std::string name;
  bool agrees = true;
  double error = 0;           ///< The largest absolute difference. Unequal shapes make it infinite.
  std::string detail;         ///< Where the tensors differ, if they do.
  double relative_error = 0;  ///< The length of the difference, over that of the expected tensor.
  double cosine = 1;
};

/// The element types may differ: only the values count.
Comparison compare(std::string name, const Tensor& actual, const Tensor& expected,
                   const Tolerance& tolerance);

/// Such as `"y": agrees, with a largest error of 2.4e-07`.
std::string to_text(const Comparison& comparison);

/// The same, with the relative error and the cosine too.
std::string to_full_text(const Comparison& comparison);

}  // namespace trivet
