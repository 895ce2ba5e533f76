// Reading `model_options`.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace trivet::models {

/// A network asks for each option that applies to it. A value that it cannot have, or an option
/// that is never asked for, is an InputError that lists what is possible.
class Choices {
 public:
  explicit Choices(std::map<std::string, std::string> given) : given_(std::move(given)) {}

  bool has(const std::string& key) const { return given_.contains(key); }

  /// One of `values`; the first, unless another is given.
  std::string pick(const std::string& key, const std::vector<std::string>& values);
  int64_t count(const std::string& key, int64_t usual);

  /// Call this after the last of those two.
  void finish() const;

 private:
  std::map<std::string, std::string> given_;
  std::vector<std::string> asked_;
};

}  // namespace trivet::models
