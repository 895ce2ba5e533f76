// All that a model cannot be imported for, so that one error lists it.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace trivet {

struct Refusal {
  std::map<std::string, std::vector<std::string>> unknown;  ///< The nodes of each operator.
  std::vector<std::string> errors;

  /// Empty if there is nothing to refuse.
  std::string message() const;
};

}  // namespace trivet
