#pragma once

#include "trivet/error.hpp"

namespace trivet {

/// A rule on dims is broken in every run that gets there. In a branch or in a loop's body, that
/// need not be any run.
struct DimError : ModelError {
  using ModelError::ModelError;
};

}  // namespace trivet
