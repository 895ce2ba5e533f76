// The samples of a `Calibration`, in whichever way it has them.
#pragma once

#include "trivet/trivet.hpp"

namespace trivet {

/// Calls `visit` with the inputs of each sample, in the order of the model's. Throws InputError if
/// there is none, and names the sample in any that a sample causes, in `visit` too.
void for_samples(const Calibration& calibration, const Model& model,
                 const std::function<void(const std::vector<Tensor>&)>& visit);

/// Whether no element is a NaN or infinite.
bool is_finite(const Tensor& tensor);

}  // namespace trivet
