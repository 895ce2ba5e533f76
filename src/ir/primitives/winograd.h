// Winograd's minimal filtering: a convolution of a tile, by multiplying polynomials at a few
// points.
#pragma once

#include <vector>

#include "ir/primitives/attributes.h"

namespace trivet {

/// F(outputs, taps) along one axis, which takes `points()` multiplications for `outputs` results.
/// The points are 0, then +p and -p for each p of `pairs()`, then infinity. A lone point is
/// infinity.
struct WinogradAxis {
  using Matrix = std::vector<std::vector<double>>;

  int64_t points() const { return outputs + taps - 1; }
  /// Whether there is such a form.
  bool exists() const;
  std::vector<double> pairs() const;

  /// [point][element of the input]
  Matrix input() const;
  /// [point][tap]
  Matrix weights() const;

  /// What the value at each point is divided by. `weights` has done that, unless it `is_whole`.
  std::vector<double> divisors() const;
  /// Their least common multiple, for one that `is_whole`.
  int64_t denominator() const;

  int64_t outputs;
  int64_t taps;
  bool is_whole = false;  ///< Whether all its numbers are integers, so that it is exact on codes.
};

/// One for each spatial axis of a convolution by this method. Otherwise none. Such
/// weights are [points + taps, in, out]: the plain ones follow, for the tiles that need them. Int8
/// weights are only the plain ones, which the kernel transforms.
std::vector<WinogradAxis> winograd_axes(const attr::Conv& conv);

}  // namespace trivet
