#include "passes/canonicalize/cse.h"

#include <unordered_map>

#include "ir/graph/rewrite.h"

namespace trivet {
namespace {

/// Comparing larger constants would mean reading every weight.
constexpr int64_t max_compared_elements = 16;

std::string key_of(const Node& node, const Values& operands) {
  std::string key = node.primitive->name;
  for (const Value operand : operands) key += fmt::format(" {}", operand->id);
  for (const WrittenAttribute& each : node.attributes.written()) key += " " + to_text(each);
  if (node.is(prim::constant)) {
    const Tensor value = node.constant.load();
    key += to_text(node.definition->type);
    key.append(static_cast<const char*>(value.data()), value.bytes());
  }
  return key;
}

}  // namespace

Graph cse(const Graph& graph) {
  std::unordered_map<std::string, Value> seen;
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (node.is_control()) return {};
    if (node.is(prim::constant) && node.constant.size() > max_compared_elements) return {};
    Value& first = seen[key_of(node, operands)];
    if (!first) first = out.copy(node, operands);
    return first;
  });
}

}  // namespace trivet
