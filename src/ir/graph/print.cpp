#include "ir/graph/text.h"

namespace trivet {
namespace {

std::string name_of(Value value) { return fmt::format("v{}", value->id); }

std::string elements(const Constant& constant, int64_t most) {
  if (constant.size() > most) return "...";
  const Tensor tensor = constant.load();
  std::vector<Scalar> values;
  values.reserve(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values.push_back(read_element(tensor, i));
  return fmt::format("{{{}}}", fmt::join(values, ", "));
}

std::string call_text(const Node& node) {
  std::vector<std::string> args;
  for (const Value operand : node.operands) args.push_back(name_of(operand));
  for (const WrittenAttribute& each : node.attributes.written()) args.push_back(to_text(each));
  const std::string call = fmt::format("{}({})", node.primitive->name, fmt::join(args, ", "));
  return node.is_control() ? call : fmt::format("{} : {}", call, node.definition->type);
}

std::string source_text(const Source& source, const PrintOptions& options) {
  if (!options.sources || source.op.empty()) return "";
  return fmt::format(" from {} {}", quote(source.op), quote(source.name));
}

std::string regions_text(const Node& node, const PrintOptions& options) {
  std::string text;
  for (const auto& region : node.regions) {
    text += ' ';
    for (const char c : to_text(*region, options)) text += c == '\n' ? "\n  " : std::string(1, c);
    text.erase(text.rfind('\n'));
  }
  return text;
}

}  // namespace

std::string to_text(const Graph& graph, const PrintOptions& options) {
  std::string text = "graph {\n";
  auto input = graph.inputs().begin();
  for (const Node& node : graph.nodes()) {
    text += fmt::format("  {} = ", name_of(Value(&node)));
    if (node.is(prim::input)) {
      text += fmt::format("input {} {}\n", quote((input++)->name), node.definition->type);
    } else if (node.is(prim::constant)) {
      text += fmt::format("constant {} {}\n", node.definition->type,
                          elements(node.constant, options.max_elements));
    } else {
      text +=
          call_text(node) + source_text(node.source, options) + regions_text(node, options) + "\n";
    }
  }
  for (const auto& [rule, source] : graph.checks()) {
    text += fmt::format("  check {} {} {}{}\n", rule.condition, quote(rule.rule),
                        to_text(rule.values), source_text(source, options));
  }
  for (const auto& [name, value] : graph.outputs()) {
    text += fmt::format("  output {} {}\n", quote(name), name_of(value));
  }
  return text + "}\n";
}

}  // namespace trivet
