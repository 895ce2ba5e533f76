// The error for a model that can be compiled only once more is known of its inputs.
#pragma once

#include <string>
#include <vector>

#include "trivet/error.hpp"

namespace trivet {

/// An input's value, or a named dim, decides a rank or an axis. A session catches this, and
/// compiles the model for the values at hand.
struct UnboundError : ModelError {
  UnboundError(const std::string& message, std::vector<std::string> inputs,
               std::vector<std::string> sizes)
      : ModelError(message), inputs(std::move(inputs)), sizes(std::move(sizes)) {}

  std::vector<std::string> inputs;  ///< To bind with `params`.
  std::vector<std::string> sizes;   ///< To fix with `dims`.
};

}  // namespace trivet
