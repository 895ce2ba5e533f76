// Chooses the codes of a convolution: the steps of its input, and its weights.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph/constant.h"

namespace trivet {

/// How an image is rounded to uint8, going by its statistics. Each channel has a step of its own,
/// which costs nothing, since the weights take it in.
struct ImageSteps {
  /// Nothing, if the image was 0 throughout.
  static std::optional<ImageSteps> of(const Tensor& statistics);

  int64_t zero = 0;
  // By channel.
  std::vector<float> steps;
  std::vector<float> means;  ///< In steps.
};

struct QuantisedFilters {
  Tensor codes;
  Tensor scales;   ///< By column. They include the image's steps, if it has any.
  Tensor offsets;  ///< With calibration, what makes up for the mean error of each column.
};

/// For float32 weights of [window..., in / groups, out]. `pair_limit` is as for `quantise_to_int8`.
QuantisedFilters quantise_filters(const Constant& weights, int64_t groups,
                                  const std::optional<ImageSteps>& image,
                                  std::optional<int64_t> pair_limit);

}  // namespace trivet
