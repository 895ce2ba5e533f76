// Non-maximum suppression, which keeps the best of each cluster of overlapping boxes.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

enum class BoxFormat : uint8_t {
  Corners,        ///< Two opposite corners, in either order.
  CentreAndSize,  ///< The centre, and then the size along the same two axes.
};

struct Suppression {
  BoxFormat format = BoxFormat::Corners;
  Dim most;           ///< How many boxes to keep of each class in each image.
  Value max_overlap;  ///< A scalar: the largest intersection over union that two of them may have.
  Value score_floor;  ///< A scalar that their scores must exceed, or null.
};

/// `boxes` is [batch, count, 4], and `scores` [batch, classes, count]. Gives an int64 row of
/// (image, class, box) for each that is kept, by image, by class and then by falling score.
Value non_max_suppression(Value boxes, Value scores, const Suppression& options);

}  // namespace trivet::ops
