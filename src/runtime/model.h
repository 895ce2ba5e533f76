// The way to a Model from inside the library.
#pragma once

#include "support/memory.h"
#include "trivet/model.hpp"

namespace trivet {

/// Checks an artifact and wraps it, without copying. A model for another CPU opens, so that it can
/// be saved and inspected; running it is a DeviceError.
Model open_artifact(SharedBytes artifact, const LoadOptions& options);

}  // namespace trivet
