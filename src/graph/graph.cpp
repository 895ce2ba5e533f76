#include "graph/graph.h"

#include <algorithm>

#include "expr/shape.h"

namespace trivet {

const Primitive prim::input{"input"};
const Primitive prim::constant{"constant"};

namespace {

Node leaf(const Primitive& primitive, TensorType type) {
  return {.primitive = &primitive,
          .definition = std::make_shared<Definition>(Definition{std::move(type)}),
          .role = Role::Leaf};
}

bool has_name(const std::vector<NamedValue>& values, const std::string& name) {
  return std::ranges::find(values, name, &NamedValue::name) != values.end();
}

}  // namespace

std::string to_text(const Source& source) {
  if (source.op.empty()) return "the model";
  return fmt::format("node {} ({})", quote(source.name), source.op);
}

std::string to_text(const SizeRule& rule) {
  std::string text = rule.rule;
  size_t at = 0;
  for (const Dim& value : rule.values) {
    at = text.find("{}", at);
    if (at == std::string::npos) break;
    const std::string shown = to_text(value);
    text.replace(at, 2, shown);
    at += shown.size();
  }
  return text;
}

std::vector<int64_t> Node::integers(const std::string& name) const {
  return Call{*primitive, {}, attributes}.integers(name);
}

Graph& Graph::operator=(Graph&& other) noexcept {
  nodes_ = std::move(other.nodes_);
  inputs_ = std::move(other.inputs_);
  outputs_ = std::move(other.outputs_);
  checks_ = std::move(other.checks_);
  source_ = std::move(other.source_);
  origin = std::move(other.origin);
  for (Node& node : nodes_) node.graph = this;
  return *this;
}

Value Graph::append(Node node) {
  const TensorType& type = node.definition->type;
  require(nodes_.size() < max_nodes, "the model needs more than {} nodes", max_nodes);
  require(type.shape.size() <= max_rank, "rank {} is over the limit of {}", type.shape.size(),
          max_rank);
  for (const Dim& size : type.shape) check({size, "a size cannot be {}", {size}});
  // Sizes in bytes must not overflow later, when no node is left to blame.
  product(type.shape) * static_cast<int64_t>(size_of(type.dtype));
  for (const Value operand : node.operands) {
    invariant(operand->graph == this, "an operand belongs to another graph");
  }
  node.graph = this;
  node.id = nodes_.size();
  node.source = source_;
  return Value(&nodes_.emplace_back(std::move(node)));
}

Value Graph::input(std::string name, TensorType type) {
  require(!has_name(inputs_, name), "two inputs are named {}", quote(name));
  const Value value = append(leaf(prim::input, std::move(type)));
  inputs_.push_back({std::move(name), value});
  return value;
}

Value Graph::constant(Constant value) {
  Node node = leaf(prim::constant, {value.dtype(), to_dims(value.shape())});
  node.constant = std::move(value);
  return append(std::move(node));
}

Value Graph::add(const Primitive& primitive, Values operands, Attributes attributes) {
  Call call{primitive, {}, attributes};
  for (const Value operand : operands) call.operands.push_back(operand.type());
  const auto definition = std::make_shared<Definition>(primitive.define(call));
  for (const SizeRule& rule : definition->rules) check(rule);
  return append({.primitive = &primitive,
                 .operands = std::move(operands),
                 .attributes = std::move(attributes),
                 .definition = definition,
                 .role = role_of(primitive, *definition)});
}

Value Graph::copy(const Node& node, Values operands) {
  if (!std::ranges::equal(operands, node.operands, {}, &Value::type, &Value::type)) {
    return add(*node.primitive, std::move(operands), node.attributes);
  }
  Node same = node;
  same.operands = std::move(operands);
  return append(std::move(same));
}

void Graph::output(std::string name, Value value) {
  require(!has_name(outputs_, name), "two outputs are named {}", quote(name));
  outputs_.push_back({std::move(name), value});
}

void Graph::check(SizeRule rule) {
  const auto same = [&](const SizeCheck& known) { return known.rule.condition == rule.condition; };
  if (rule.condition.range().min >= 0 || std::ranges::any_of(checks_, same)) return;
  if (proves_le(0, rule.condition)) return;
  require(!proves_le(rule.condition, -1), "{}", rule);
  checks_.push_back({std::move(rule), source_});
}

void Graph::check_equal(const Dim& a, const Dim& b, std::string rule, Dims values) {
  check({equality(a, b), std::move(rule), std::move(values)});
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    for (const Value operand : node.operands) ++uses[operand->id];
  }
  for (const NamedValue& output : graph.outputs()) ++uses[output.value->id];
  return uses;
}

}  // namespace trivet
