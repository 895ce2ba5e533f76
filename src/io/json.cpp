#include "io/json.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "support/error.h"

namespace trivet {
namespace {

nlohmann::json parse(std::string_view text, const std::string& place) {
  try {
    return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/true,
                                 /*ignore_comments=*/true);
  } catch (const nlohmann::json::parse_error& error) {
    const std::string_view read = text.substr(0, error.byte - 1);
    fail("{} is not valid JSON, at byte {} on line {}", place, error.byte,
         1 + std::ranges::count(read, '\n'));
  } catch (const nlohmann::json::out_of_range&) {
    fail("{} has a number that is too large", place);
  }
}

/// Lists and objects are not printed: they may be huge, and printing them recurses.
std::string describe(const nlohmann::json& value) {
  if (value.is_null()) return "missing";
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  return value.is_string() ? quote(value.get<std::string>()) : value.dump();
}

}  // namespace

Json::Json(std::string_view text, std::string place)
    : document_(std::make_shared<nlohmann::json>(parse(text, place))),
      value_(document_.get()),
      place_(std::move(place)) {}

Json::Json(const Json& parent, const nlohmann::json& value, std::string place)
    : document_(parent.document_), value_(&value), place_(std::move(place)) {}

void Json::fill_in(std::string_view defaults) {
  if (!document_->is_object()) refuse("an object");
  const nlohmann::json members = nlohmann::json::parse(defaults);
  document_->insert(members.begin(), members.end());
}

void Json::apply_alias(const std::string& alias, const std::string& key) {
  if (!document_->contains(alias)) return;
  nlohmann::json value = std::move((*document_)[alias]);
  (*document_)[key] = std::move(value);
}

Json Json::operator[](const std::string& key) const {
  static const nlohmann::json absent;
  constexpr size_t max_shown = 256;  // Each value under the key has a copy.
  if (!value_->is_object()) refuse("an object");
  const auto found = value_->find(key);
  return {*this, found == value_->end() ? absent : *found,
          quote(key.substr(0, max_shown)) + " in " + place_};
}

bool Json::has(const std::string& key) const { return value_->contains(key); }

std::vector<std::string> Json::keys() const {
  if (!value_->is_object()) refuse("an object");
  std::vector<std::string> all;
  for (const auto& member : value_->items()) all.push_back(member.key());
  return all;
}

std::vector<Json> Json::elements() const {
  if (!value_->is_array()) refuse("a list");
  std::vector<Json> all;
  for (const nlohmann::json& element : *value_) {
    all.push_back({*this, element, "an element of " + place_});
  }
  return all;
}

bool Json::is_null() const { return value_->is_null(); }
bool Json::is_list() const { return value_->is_array(); }
bool Json::is_set() const {
  if (value_->is_number()) return value_->get<double>() != 0;
  return value_->is_boolean() ? flag() : !value_->empty();
}

bool Json::flag() const {
  if (!value_->is_boolean()) refuse("true or false");
  return value_->get<bool>();
}

int64_t Json::integer(int64_t least, int64_t most) const {
  const bool fits =
      value_->is_number_unsigned()
          ? value_->get<uint64_t>() <= static_cast<uint64_t>(std::numeric_limits<int64_t>::max())
          : value_->is_number_integer();
  if (!fits || value_->get<int64_t>() < least || value_->get<int64_t>() > most)
    refuse(fmt::format("an integer from {} to {}", least, most));
  return value_->get<int64_t>();
}

int64_t Json::count() const { return integer(1, std::numeric_limits<int32_t>::max()); }

double Json::number() const {
  if (!value_->is_number() || value_->get<double>() < 0) refuse("a number that is not negative");
  return value_->get<double>();
}

std::string Json::text() const {
  if (!value_->is_string()) refuse("a string");
  return value_->get<std::string>();
}

void Json::expect_if_given(std::string_view expected) const {
  if (!is_null() && text() != expected) refuse(quote(expected));
}

std::string Json::refusal(std::string_view expected) const {
  return fmt::format("{} is {}, but should be {}", place_, describe(*value_), expected);
}

void Json::refuse(std::string_view expected) const { throw ModelError(refusal(expected)); }

}  // namespace trivet
