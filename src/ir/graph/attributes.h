// A node's attributes. Each primitive has a struct for them, which lists its fields once:
//
//   struct Pad {
//     Dims before;
//     Dims after;
//     Fields fields() { return {{"before", &before}, {"after", &after}}; }
//   };
//
// Printing, parsing, comparing and renaming dims all go by that list.
#pragma once

#include <any>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/expr/dim.h"
#include "support/error.h"

namespace trivet {

using Integers = std::vector<int64_t>;

/// A bool that is false, and an optional that is empty, are left out of the text.
struct Field {
  std::string_view name;
  std::variant<bool*, int64_t*, std::optional<int64_t>*, Integers*, std::optional<Integers>*, Dim*,
               std::optional<Dim>*, Dims*>
      member;
};

using Fields = std::vector<Field>;

/// An attribute as the text IR writes it: whatever its type, it is a list of dims.
struct WrittenAttribute {
  std::string name;
  Dims values;
};

/// Holds any one of those structs, or none.
class Attributes {
 public:
  Attributes() = default;
  template <class T>
    requires requires(T value) { value.fields(); }
  Attributes(T value)
      : value_(std::move(value)),
        fields_([](std::any& held) { return std::any_cast<T&>(held).fields(); }) {}

  /// Null if it holds another struct.
  template <class T>
  const T* find() const {
    return std::any_cast<T>(&value_);
  }
  template <class T>
  const T& as() const {
    invariant(find<T>() != nullptr, "these are another primitive's attributes");
    return *find<T>();
  }

  std::vector<WrittenAttribute> written() const;

  /// The same struct with these values. Throws a ModelError that names the `primitive`, for an
  /// attribute that is unknown, missing or of the wrong form.
  Attributes with(const std::vector<WrittenAttribute>& given, std::string_view primitive) const;

 private:
  Fields fields() { return fields_ != nullptr ? fields_(value_) : Fields(); }

  std::any value_;
  Fields (*fields_)(std::any&) = nullptr;
};

/// Such as "before=[0,1]".
std::string to_text(const WrittenAttribute& attribute);

}  // namespace trivet
