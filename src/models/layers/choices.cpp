#include "models/layers/choices.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"

namespace trivet::models {

std::string Choices::pick(const std::string& key, const std::vector<std::string>& values) {
  asked_.push_back(key);
  if (!has(key)) return values.front();
  const std::string& value = given_.at(key);
  require<InputError>(std::ranges::count(values, value) > 0,
                      "the option {} cannot be {}: it is one of {}", quote(key), quote(value),
                      list_names(values));
  return value;
}

int64_t Choices::count(const std::string& key, int64_t usual) {
  constexpr int64_t most = 1'000'000;
  asked_.push_back(key);
  if (!has(key)) return usual;
  const std::string_view text = given_.at(key);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require<InputError>(error == std::errc() && end == text.end() && value >= 1 && value <= most,
                      "the option {} cannot be {}: it is an integer from 1 to {}", quote(key),
                      quote(text), most);
  return value;
}

void Choices::finish() const {
  for (const auto& [key, value] : given_) {
    require<InputError>(std::ranges::count(asked_, key) > 0,
                        "this model has no option {}: it has {}", quote(key), list_names(asked_));
  }
}

}  // namespace trivet::models
