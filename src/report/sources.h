// Saying in a few words what a kernel's source nodes are, of which there may be hundreds.
#pragma once

#include <string>
#include <vector>

#include "trivet/profile.hpp"

namespace trivet::report {

/// The operators, each once.
std::vector<std::string> operators_of(const std::vector<std::string>& sources);

/// Where the nodes are in the model, with a star for numbers that differ: "/layer.*/ffn/up". These
/// are the scopes of nodes whose names are paths, and else the names.
std::vector<std::string> places_of(const std::vector<std::string>& sources);

/// The name of the limit that binds.
inline const char* limit_of(const ProfileRow& row) {
  if (row.memory_bound) return "memory";
  return 2 * row.integer_flops > row.flops ? "int8" : "FMA";
}

}  // namespace trivet::report
