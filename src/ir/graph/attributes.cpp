#include "ir/graph/attributes.h"

#include <algorithm>

#include "ir/expr/shape.h"

namespace trivet {
namespace {

using Written = std::optional<Dims>;

Written write(bool flag) { return flag ? Written(Dims{1}) : std::nullopt; }
Written write(int64_t number) { return Dims{number}; }
Written write(const Integers& numbers) { return to_dims(numbers); }
Written write(const Dim& dim) { return Dims{dim}; }
Written write(const Dims& dims) { return dims; }

template <class T>
Written write(const std::optional<T>& value) {
  return value ? write(*value) : std::nullopt;
}

void read(const WrittenAttribute& given, Dims& dims) { dims = given.values; }
void read(const WrittenAttribute& given, bool& flag) { flag = given.values != Dims{0}; }

void read(const WrittenAttribute& given, Dim& dim) {
  require(given.values.size() == 1, "{} has {} values, where 1 is needed", given.name,
          given.values.size());
  dim = given.values[0];
}

void read(const WrittenAttribute& given, Integers& numbers) {
  const std::optional<Integers> known = constants(given.values);
  if (!known) fail("{} must be constant, but is {}", given.name, to_text(given.values));
  numbers = *known;
}

void read(const WrittenAttribute& given, int64_t& number) {
  Dim only;
  read(given, only);
  Integers numbers;
  read(given, numbers);
  number = numbers[0];
}

template <class T>
void read(const WrittenAttribute& given, std::optional<T>& value) {
  read(given, value.emplace());
}

Written write(const Field& field) {
  return std::visit([](const auto* member) { return write(*member); }, field.member);
}

[[noreturn]] void refuse(std::string_view primitive, const std::string& name, const Fields& known) {
  std::vector<std::string_view> names;
  for (const Field& field : known) names.push_back(field.name);
  if (names.empty()) names.emplace_back("none");
  fail("{} has no attribute {}: it takes {}", primitive, name, fmt::join(names, ", "));
}

}  // namespace

std::vector<WrittenAttribute> Attributes::written() const {
  std::vector<WrittenAttribute> all;
  // Listing the fields changes nothing.
  for (const Field& field : const_cast<Attributes&>(*this).fields()) {
    if (Written values = write(field)) all.push_back({std::string(field.name), std::move(*values)});
  }
  return all;
}

Attributes Attributes::with(const std::vector<WrittenAttribute>& given,
                            std::string_view primitive) const {
  Attributes result = *this;
  const Fields fields = result.fields();
  for (const WrittenAttribute& attribute : given) {
    const auto field = std::ranges::find(fields, attribute.name, &Field::name);
    if (field == fields.end()) refuse(primitive, attribute.name, fields);
    std::visit([&](auto* member) { read(attribute, *member); }, field->member);
  }
  for (const Field& field : fields) {
    require(std::ranges::count(given, field.name, &WrittenAttribute::name) > 0 || !write(field),
            "{} needs the attribute {}", primitive, field.name);
  }
  return result;
}

std::string to_text(const WrittenAttribute& attribute) {
  return attribute.name + "=" + to_text(attribute.values);
}

}  // namespace trivet
