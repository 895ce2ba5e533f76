// ONNX models. A changed length would spoil all the messages around it, so most mutations change
// one field and then write those messages again.
#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "frontend/onnx/import.h"
#include "readers/fuzzing.h"

namespace trivet::test {
namespace {

using Wire = protozero::pbf_wire_type;

struct Field {
  uint32_t tag;
  Wire wire;
  int64_t number = 0;
  std::string bytes;
};

/// Empty if `bytes` are not a message of the wire types that ONNX mostly uses.
std::vector<Field> parse(const std::string& bytes) try {
  std::vector<Field> fields;
  for (protozero::pbf_reader in(bytes); in.next();) {
    Field& field = fields.emplace_back(Field{in.tag(), in.wire_type()});
    switch (field.wire) {
      case Wire::varint: field.number = in.get_int64(); break;
      case Wire::fixed32: field.number = in.get_fixed32(); break;
      case Wire::length_delimited: field.bytes = in.get_bytes(); break;
      default: return {};
    }
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

std::string write(const std::vector<Field>& fields) {
  std::string bytes;
  protozero::pbf_writer out(bytes);
  for (const Field& field : fields) {
    switch (field.wire) {
      case Wire::varint: out.add_int64(field.tag, field.number); break;
      case Wire::fixed32: out.add_fixed32(field.tag, static_cast<uint32_t>(field.number)); break;
      default: out.add_bytes(field.tag, field.bytes);
    }
  }
  return bytes;
}

bool is_name(std::string_view bytes) {
  return !bytes.empty() && std::ranges::all_of(bytes, [](char c) { return c >= '-' && c <= 'z'; });
}

/// How often a field is chosen. A changed name is nearly always refused at once.
double weight(const Field& field) {
  return is_name(field.bytes) ? 1 : std::min(10.0 + field.bytes.size(), 100.0);
}

/// Raw bytes of a tensor may be sizes or axes.
std::string mutate_leaf(std::string bytes, std::mt19937& random) {
  constexpr size_t width = sizeof(int64_t);
  if (bytes.empty() || bytes.size() % width != 0 || random() % 4 == 0)
    return mutate_bytes(std::move(bytes));
  const int64_t number = telling_number(random);
  return bytes.replace(random() % (bytes.size() / width) * width, width,
                       reinterpret_cast<const char*>(&number), width);
}

/// `met` holds fields of earlier files, by depth and tag. They bring in other operators' names,
/// attributes and tensors.
std::string mutate_message(std::string bytes, int depth, std::mt19937& random) {
  static std::map<std::tuple<int, uint32_t, uint32_t>, Field> met;
  std::vector<Field> fields = parse(bytes);
  if (fields.empty() || is_name(bytes)) return mutate_leaf(std::move(bytes), random);
  std::vector<double> weights;
  for (const Field& field : fields) weights.push_back(weight(field));
  const auto field =
      fields.begin() + std::discrete_distribution<>(weights.begin(), weights.end())(random);
  Field& other = met.try_emplace({depth, field->tag, random() % 64}, *field).first->second;
  switch (depth == 0 ? -1 : random() % 24) {
    case 0: fields.erase(field); break;
    case 1: fields.insert(field, Field(*field)); break;
    case 2: fields.push_back(other); break;
    case 3:
    case 4: std::swap(*field, other); break;
    default:
      field->number = random() % 4 == 0 ? random() % 26 : telling_number(random);
      if (field->wire == Wire::length_delimited)
        field->bytes = mutate_message(std::move(field->bytes), depth + 1, random);
  }
  return write(fields);
}

}  // namespace

void read_file(std::string_view file) {
  allowing_refusal([&] { touch(import_onnx({bytes_of(file)}, "", {}, {})); });
}

std::string mutate(std::string file, std::mt19937& random) {
  return random() % 8 == 0 ? mutate_bytes(std::move(file))
                           : mutate_message(std::move(file), 0, random);
}

}  // namespace trivet::test
