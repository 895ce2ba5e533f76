// The names of a model's files, such as those that hold its weights.
#pragma once

#include <string>
#include <string_view>

namespace trivet {

/// The path of the file that `model` refers to as `location`. That must not lead out of the model's
/// folder, by name or by a link, other than to the blobs of the Hugging Face cache that the folder
/// is in. `what` starts the ModelError, as in "its external data".
std::string external_data_file(const std::string& model, std::string_view location,
                               std::string_view what);

}  // namespace trivet
