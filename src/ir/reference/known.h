// What can be known of a value while its graph is being built.
#pragma once

#include <optional>
#include <vector>

#include "ir/primitives/quantised.h"

namespace trivet::ops {

/// The tensor, if `x` depends on nothing but constants, and is one or is small enough to compute.
std::optional<Tensor> known_value(Value x);
/// The elements of a small integer or bool tensor, if they depend only on dims and constants.
std::optional<Dims> known_dims(Value x);
/// The elements of an integer or bool tensor of a static shape, where they are known by now.
std::vector<std::optional<Dim>> partly_known_dims(Value x);
/// The one value that all elements of `x` have, if it is a view of a one-element constant.
std::optional<Scalar> known_scalar(Value x);
/// As `known_scalar`, but the constant stays one that the user may replace. It is for composites
/// that look at a constant before they decide whether to rely on it.
std::optional<Scalar> present_scalar(Value x);
/// Whether `x` is null, or is known to be 0 throughout.
bool is_all_zero(Value x);
/// The greatest magnitude that an 8-bit code of `x` can have, once its zero is taken off.
int64_t largest_centred(const Quantised& x);

}  // namespace trivet::ops
