// The lowered form of a convolution of codes. Its operands are an image of bytes, packed int8
// weights, and the code that each image is padded with. Its sums are exact, in int32.
//
// The weights are a matrix whose K is the `Runs` of the window, one after another. With a streak, a
// fourth operand may give the order of K's steps, as that of an `ordered_matmul` does. For
// Winograd's method, each step of the channels has its taps one after another instead.
#pragma once

#include "ir/primitives/attributes.h"

namespace trivet {

/// The stretches of a window that lie side by side in a channels-last image. The taps along the
/// last axis make one, unless they are dilated.
struct Runs {
  /// `channels` are those of one group.
  Runs(const Window& window, const Dim& channels, int64_t kr);

  Dims shape;  ///< Of the taps at which they start.
  Dim length;
  Dim padded;  ///< To whole steps of K. The weights beyond `length` are 0.
};

/// Checks the operands, and gives the element at `index` of the result.
Expr widening_conv_element(const Call& call, const Dims& index);

}  // namespace trivet
