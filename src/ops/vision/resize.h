// Resizing, one axis after another.
#pragma once

#include "ops/vision/interpolation.h"

namespace trivet::ops {

/// Where the result's elements lie in the input.
enum class Alignment : uint8_t {
  Edges,           ///< Elements are cells, and the first cells' outer edges coincide.
  EdgesUnlessOne,  ///< The same, but a result of one element is the input's first.
  EdgesUnshifted,  ///< As `Edges`, but half an element further on.
  Centres,         ///< Elements are cells, and the middles of both axes coincide.
  First,           ///< Elements are points, and the first ones coincide.
  Ends,            ///< Elements are points, and the first and the last ones coincide.
  Region,          ///< The first and last elements are the ends of `Resampling::region`.
};

/// Which element `Interpolation::Nearest` takes.
enum class Nearest : uint8_t { HalfDown, HalfUp, Down, Up, UpIfShrinking };

struct Resampling {
  Filter filter;
  Alignment alignment = Alignment::Edges;
  Nearest nearest = Nearest::HalfDown;
  bool antialias = false;        ///< Widens the filter along an axis that shrinks.
  bool exclude_outside = false;  ///< Otherwise, the ends of an axis repeat beyond it.
  Value region;                  ///< Each axis's start, then each one's end, from 0 to 1.
  double outside = 0;            ///< The value of a region outside the input.
};

/// Which sizes are asked for: those given, or the nearest that scale all axes alike.
enum class Fit : uint8_t { Stretch, NotLarger, NotSmaller };

Value resize_to(Value x, const Axes& axes, const Dims& sizes, Fit fit, const Resampling& how);

/// `scales` is a float32 vector. The sizes are rounded down, but the scales stay as they are.
Value resize_by(Value x, const Axes& axes, Value scales, const Resampling& how);

/// `steps` are scalars: for each axis, how far apart in the input the result's elements lie.
Value resize_in_steps(Value x, const Axes& axes, const Dims& sizes, const Values& steps,
                      const Resampling& how);

/// Keeps the middle of each axis, or surrounds it with zeros. An odd one out is at the end.
Value crop_or_pad_centred(Value x, const Axes& axes, const Dims& sizes);

}  // namespace trivet::ops
