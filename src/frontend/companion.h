// The files that a model's own file names, such as those that hold its weights.
#pragma once

#include <string>
#include <string_view>

namespace trivet {

/// The path of the file that `model` refers to as `location`. That must not lead out of the model's
/// folder, by name or by a link. `what` starts the ModelError, as in "its external data".
std::string companion_file(const std::string& model, std::string_view location,
                           std::string_view what);

}  // namespace trivet
