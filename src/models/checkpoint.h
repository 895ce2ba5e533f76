// A Hugging Face checkpoint of any family.
#pragma once

#include <string>

#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

Graph import_checkpoint(const std::string& folder, const CompileOptions& options);

}  // namespace trivet
