// What symbolic dims are taken to be, where a schedule has to be picked for them. An estimate may
// pick a tile or a method, and must never drop a test of bounds.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

namespace typical {
inline constexpr int64_t image_side = 224;       ///< Of a model's input.
inline constexpr int64_t feature_map_side = 56;  ///< Some layers later.
inline constexpr int64_t gemm_extent = 128;      ///< M, N or K, or the size of a batch of GEMMs.
inline constexpr int64_t row_length = 256;       ///< Of a reduction.
}  // namespace typical

/// What `d` might be, if each of its unknown parts were `guess`. It is at least 1.
int64_t estimate(const Dim& d, int64_t guess);

/// The shape of an image in a model that is given one picture of the typical size.
std::vector<int64_t> typical_shape(Value image);

}  // namespace trivet
