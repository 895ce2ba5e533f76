// JSON that someone else wrote. A value that is not what its reader expects is a ModelError, which
// names the file and the key.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace trivet {

class Json {
 public:
  /// `text` may have a byte-order mark and comments. Errors call it `place`.
  Json(std::string_view text, std::string place);

  /// Gives the document's outermost object those members of `defaults` that it lacks.
  void fill_in(std::string_view defaults);
  /// If that object has the member `alias`, its value replaces that of `key`.
  void apply_alias(const std::string& alias, const std::string& key);

  /// A member of an object. One that is absent is null.
  Json operator[](const std::string& key) const;
  /// Whether an object has the member, be it null.
  bool has(const std::string& key) const;
  std::vector<std::string> keys() const;
  std::vector<Json> elements() const;

  bool is_null() const;
  bool is_list() const;
  /// False for null, `false`, 0, and an empty list or object.
  bool is_set() const;
  bool flag() const;
  int64_t integer(int64_t least, int64_t most) const;
  /// A positive integer that is small enough for a size.
  int64_t count() const;
  /// One that is not negative.
  double number() const;
  double number_or(double otherwise) const { return is_null() ? otherwise : number(); }
  std::string text() const;

  /// For a setting of which only the default is supported.
  void expect_if_given(std::string_view expected) const;
  /// A message that says what this value should be.
  std::string refusal(std::string_view expected) const;
  /// Throws a ModelError with that.
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  Json(const Json& parent, const nlohmann::json& value, std::string place);

  std::shared_ptr<nlohmann::json> document_;
  const nlohmann::json* value_;
  std::string place_;
};

}  // namespace trivet
