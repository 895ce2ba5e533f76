// Reads protobuf's wire format. No length is trusted: protozero checks each against the bytes that
// remain, and lists grow only as their elements are read.
#include "frontend/onnx/proto.h"

#include <protozero/pbf_reader.hpp>

#include "ir/graph/graph.h"
#include "support/error.h"

namespace trivet::onnx {
namespace {

using protozero::pbf_wire_type;
using Reader = protozero::pbf_reader;

// A field is known by its number and its wire type together. Any other pair is skipped.
constexpr uint32_t varint(uint32_t n) { return tag_and_type(n, pbf_wire_type::varint); }
constexpr uint32_t fixed32(uint32_t n) { return tag_and_type(n, pbf_wire_type::fixed32); }
constexpr uint32_t fixed64(uint32_t n) { return tag_and_type(n, pbf_wire_type::fixed64); }
constexpr uint32_t bytes(uint32_t n) { return tag_and_type(n, pbf_wire_type::length_delimited); }

std::string_view read_view(Reader& field) {
  const protozero::data_view view = field.get_view();
  return {view.data(), view.size()};
}

/// The bytes of a fixed-width number.
std::string_view read_fixed(Reader& field) {
  const char* start = field.data().data();
  field.skip();
  return {start, field.data().data()};
}

template <class T>
void append(std::vector<T>& list, const auto& packed) {
  for (const T value : packed) list.push_back(value);
}

std::string_view read_domain(Reader& field) {
  const std::string_view domain = read_view(field);
  return domain == "ai.onnx" ? "" : domain;
}

std::pair<std::string_view, std::string_view> read_entry(Reader field) {
  std::string_view key;
  std::string_view value;
  while (field.next()) {
    switch (field.tag_and_type()) {
      case bytes(1): key = read_view(field); break;
      case bytes(2): value = read_view(field); break;
      default: field.skip();
    }
  }
  return {key, value};
}

void read_external_entry(Reader field, TensorProto& tensor) {
  const auto [key, value] = read_entry(field);
  if (key == "location") tensor.location = value;
  if (key == "offset") tensor.offset = value;
  if (key == "length") tensor.length = value;
}

TensorProto read_tensor(Reader field) {
  TensorProto tensor;
  while (field.next()) {
    switch (field.tag_and_type()) {
      case varint(1): tensor.shape.push_back(field.get_int64()); break;
      case bytes(1): append(tensor.shape, field.get_packed_int64()); break;
      case varint(2): tensor.element_type = field.get_int64(); break;
      case fixed32(4):
      case fixed64(10): tensor.reals.push_back(read_fixed(field)); break;
      case bytes(4):
      case bytes(10): tensor.reals.push_back(read_view(field)); break;
      case varint(5):
      case varint(7):
      case varint(11): tensor.integers.push_back(field.get_int64()); break;
      case bytes(5):
      case bytes(7):
      case bytes(11): append(tensor.integers, field.get_packed_int64()); break;
      case bytes(8): tensor.name = read_view(field); break;
      case bytes(9): tensor.raw = read_view(field); break;
      case bytes(13): read_external_entry(field.get_message(), tensor); break;
      case varint(14): tensor.is_external = field.get_int64() == 1; break;
      default: field.skip();
    }
  }
  return tensor;
}

/// `depth` counts the graphs around it.
GraphProto read_graph(Reader field, int depth);

AttributeProto read_attribute(Reader field, int depth) {
  AttributeProto attribute;
  while (field.next()) {
    switch (field.tag_and_type()) {
      case bytes(1): attribute.name = read_view(field); break;
      case fixed32(2): attribute.real = field.get_float(); break;
      case varint(3): attribute.integer = field.get_int64(); break;
      case bytes(4): attribute.text = read_view(field); break;
      case bytes(5):
        attribute.tensor = std::make_shared<TensorProto>(read_tensor(field.get_message()));
        break;
      case bytes(6):
        attribute.graph = std::make_shared<GraphProto>(read_graph(field.get_message(), depth + 1));
        break;
      case fixed32(7): attribute.reals.push_back(field.get_float()); break;
      case bytes(7): append(attribute.reals, field.get_packed_float()); break;
      case varint(8): attribute.integers.push_back(field.get_int64()); break;
      case bytes(8): append(attribute.integers, field.get_packed_int64()); break;
      case bytes(9): attribute.texts.push_back(read_view(field)); break;
      case varint(20): attribute.kind = AttributeProto::Kind{field.get_int64()}; break;
      case bytes(21): attribute.reference = read_view(field); break;
      default: field.skip();
    }
  }
  return attribute;
}

NodeProto read_node(Reader field, int depth) {
  NodeProto node;
  while (field.next()) {
    switch (field.tag_and_type()) {
      case bytes(1): node.inputs.push_back(read_view(field)); break;
      case bytes(2): node.outputs.push_back(read_view(field)); break;
      case bytes(3): node.name = read_view(field); break;
      case bytes(4): node.op = read_view(field); break;
      case bytes(5): node.attributes.push_back(read_attribute(field.get_message(), depth)); break;
      case bytes(7): node.domain = read_domain(field); break;
      case bytes(8): node.overload = read_view(field); break;
      default: field.skip();
    }
  }
  return node;
}

/// Exporters write a size that they know nothing of as no value, as -1, or as "?".
Size read_size(Reader field) {
  Size size = "";
  while (field.next()) {
    switch (field.tag_and_type()) {
      case varint(1): size = field.get_int64(); break;
      case bytes(2): size = field.get_string(); break;
      default: field.skip();
    }
  }
  const int64_t* number = std::get_if<int64_t>(&size);
  return (number != nullptr && *number < 0) || size == Size("?") ? "" : size;
}

std::vector<Size> read_shape(Reader field) {
  std::vector<Size> shape;
  while (field.next(1, pbf_wire_type::length_delimited)) {
    shape.push_back(read_size(field.get_message()));
  }
  return shape;
}

void read_tensor_type(Reader field, ValueInfoProto& info) {
  while (field.next()) {
    switch (field.tag_and_type()) {
      case varint(1): info.element_type = field.get_int64(); break;
      case bytes(2): info.shape = read_shape(field.get_message()); break;
      default: field.skip();
    }
  }
}

void read_type(Reader field, ValueInfoProto& info) {
  while (field.next()) {
    switch (field.tag_and_type()) {
      case bytes(1): read_tensor_type(field.get_message(), info); break;
      case bytes(4):  // A sequence, a map, an opaque value, a sparse tensor, an optional.
      case bytes(5):
      case bytes(7):
      case bytes(8):
      case bytes(9): info.is_tensor = false; [[fallthrough]];
      default: field.skip();
    }
  }
}

ValueInfoProto read_value_info(Reader field) {
  ValueInfoProto info;
  while (field.next()) {
    switch (field.tag_and_type()) {
      case bytes(1): info.name = read_view(field); break;
      case bytes(2): read_type(field.get_message(), info); break;
      default: field.skip();
    }
  }
  return info;
}

GraphProto read_graph(Reader field, int depth) {
  require(depth <= max_region_depth, "subgraphs are nested more than {} deep", max_region_depth);
  GraphProto graph;
  while (field.next()) {
    switch (field.tag_and_type()) {
      case bytes(1): graph.nodes.push_back(read_node(field.get_message(), depth)); break;
      case bytes(2): graph.name = read_view(field); break;
      case bytes(5): graph.initializers.push_back(read_tensor(field.get_message())); break;
      case bytes(10): graph.description = read_view(field); break;
      case bytes(11): graph.inputs.push_back(read_value_info(field.get_message())); break;
      case bytes(12): graph.outputs.push_back(read_value_info(field.get_message())); break;
      case bytes(15): graph.has_sparse_initializers = true; [[fallthrough]];
      default: field.skip();
    }
    require(graph.nodes.size() + graph.initializers.size() <= max_nodes,
            "the model has more than {} nodes", max_nodes);
  }
  return graph;
}

void read_opset(Reader field, std::optional<int64_t>& opset) {
  std::string_view domain;
  int64_t version = 0;
  while (field.next()) {
    switch (field.tag_and_type()) {
      case bytes(1): domain = read_domain(field); break;
      case varint(2): version = field.get_int64(); break;
      default: field.skip();
    }
  }
  if (domain.empty()) opset = version;
}

void read_function(Reader field, ModelProto& model) {
  FunctionProto function;
  FunctionName name;
  while (field.next()) {
    switch (field.tag_and_type()) {
      case bytes(1): std::get<1>(name) = read_view(field); break;
      case bytes(4): function.inputs.push_back(read_view(field)); break;
      case bytes(5): function.outputs.push_back(read_view(field)); break;
      case bytes(6): function.attributes.push_back(read_view(field)); break;
      case bytes(7): function.nodes.push_back(read_node(field.get_message(), 0)); break;
      case bytes(9): read_opset(field.get_message(), function.opset); break;
      case bytes(10): std::get<0>(name) = read_domain(field); break;
      case bytes(11): function.defaults.push_back(read_attribute(field.get_message(), 0)); break;
      case bytes(13): std::get<2>(name) = read_view(field); break;
      default: field.skip();
    }
  }
  require(model.functions.emplace(name, std::move(function)).second,
          "the function {} is defined twice", quote(std::get<1>(name)));
}

std::optional<ModelProto> read_model(Reader field) {
  ModelProto model;
  bool has_graph = false;
  while (field.next()) {
    switch (field.tag_and_type()) {
      case bytes(2): model.about.producer = read_view(field); break;
      case bytes(4): model.about.domain = read_view(field); break;
      case varint(5): model.about.version = field.get_int64(); break;
      case bytes(6): model.about.description = read_view(field); break;
      case bytes(14): model.about.properties.push_back(read_entry(field.get_message())); break;
      case bytes(7):
        model.graph = read_graph(field.get_message(), 0);
        has_graph = true;
        break;
      case bytes(8): read_opset(field.get_message(), model.opset); break;
      case bytes(25): read_function(field.get_message(), model); break;
      default: field.skip();
    }
  }
  return has_graph ? std::optional(std::move(model)) : std::nullopt;
}

}  // namespace

ModelProto parse_model(std::span<const std::byte> content, std::string_view what) {
  const std::string_view text(reinterpret_cast<const char*>(content.data()), content.size());
  require(!text.empty(), "{} is empty", what);
  require(!text.starts_with("version https://git-lfs"),
          "{} is a Git LFS pointer, not the model itself: fetch that with `git lfs pull`", what);
  // The format has no magic number, but writers put the IR version first.
  const bool starts_well = text.front() == varint(1);
  try {
    if (std::optional<ModelProto> model = read_model({text.data(), text.size()})) {
      return *std::move(model);
    }
  } catch (const protozero::exception& error) {
    require(!starts_well, "{} is cut off or damaged ({})", what, error.what());
  }
  require(!starts_well, "{} has no graph: it is cut off, or is not an ONNX model", what);
  fail("{} is not an ONNX model", what);
}

}  // namespace trivet::onnx
