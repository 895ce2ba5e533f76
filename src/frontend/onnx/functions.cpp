#include "frontend/onnx/functions.h"

#include <algorithm>

#include "support/error.h"

namespace trivet::onnx {
namespace {

using Arguments = std::map<std::string_view, const AttributeProto*>;

std::vector<NodeProto> fill_in(std::vector<NodeProto> nodes, const Arguments& arguments) {
  for (NodeProto& node : nodes) {
    std::erase_if(node.attributes, [&](const AttributeProto& attribute) {
      return !attribute.reference.empty() && !arguments.contains(attribute.reference);
    });
    for (AttributeProto& attribute : node.attributes) {
      if (!attribute.reference.empty()) {
        const std::string_view name = attribute.name;
        attribute = *arguments.at(attribute.reference);
        attribute.name = name;
      } else if (attribute.graph != nullptr) {
        GraphProto graph = *attribute.graph;
        graph.nodes = fill_in(std::move(graph.nodes), arguments);
        attribute.graph = std::make_shared<GraphProto>(std::move(graph));
      }
    }
  }
  return nodes;
}

}  // namespace

const FunctionProto* find_function(const ModelProto& model, const NodeProto& node) {
  const auto found = model.functions.find({node.domain, node.op, node.overload});
  return found == model.functions.end() ? nullptr : &found->second;
}

std::vector<NodeProto> instantiate(const FunctionProto& function, const NodeProto& call) {
  Arguments arguments;
  for (const AttributeProto& fallback : function.defaults) arguments[fallback.name] = &fallback;
  for (const AttributeProto& given : call.attributes) {
    require(
        arguments.contains(given.name) || std::ranges::count(function.attributes, given.name) > 0,
        "its function has no attribute {}", quote(given.name));
    arguments[given.name] = &given;
  }
  return fill_in(function.nodes, arguments);
}

}  // namespace trivet::onnx
