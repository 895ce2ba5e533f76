#include "ir/graph/graph.h"

#include <algorithm>

#include "ir/expr/shape.h"
#include "ir/graph/dim_error.h"
#include "support/interrupt.h"

namespace trivet {

namespace {

Definition define_result(const Call& call) {
  const int64_t index = call.attributes.as<attr::Result>().index;
  require(index >= 0 && index < std::ssize(call.operands), "there is no result {}", index);
  return {call.operands[index]};
}

Node leaf(const Primitive& primitive, TensorType type) {
  return {.primitive = &primitive,
          .definition = std::make_shared<Definition>(Definition{std::move(type)}),
          .role = Role::Leaf};
}

Value find(const std::vector<NamedValue>& values, const std::string& name) {
  const auto found = std::ranges::find(values, name, &NamedValue::name);
  return found == values.end() ? Value() : found->value;
}

void add_dim_names(const Dim& d, std::set<std::string>& names, std::set<std::string>& opened) {
  for (const Term& term : d.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind == Atom::Kind::Symbol && !atom->is_abbreviation()) {
        names.insert(atom->name);
      } else if (!atom->is_abbreviation() || opened.insert(atom->name).second) {
        add_dim_names(atom->left, names, opened);
        add_dim_names(atom->right, names, opened);
      }
    }
  }
}

}  // namespace

const Primitive prim::input{"input"};
const Primitive prim::constant{"constant"};
const Primitive prim::result{"result", define_result, attr::Result{}};

std::string to_text(const Source& source) {
  if (source.op.empty()) return "the model";
  return fmt::format("node {} ({})", quote(source.name), source.op);
}

std::string to_text(const DimRule& rule) {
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

Graph& Graph::operator=(Graph&& other) noexcept {
  nodes_ = std::move(other.nodes_);
  inputs_ = std::move(other.inputs_);
  weights_ = std::move(other.weights_);
  fixed_ = std::move(other.fixed_);
  outputs_ = std::move(other.outputs_);
  checks_ = std::move(other.checks_);
  source_ = std::move(other.source_);
  input_names_ = std::move(other.input_names_);
  output_names_ = std::move(other.output_names_);
  conditions_ = std::move(other.conditions_);
  family_ = other.family_;
  depth_ = other.depth_;
  origin = std::move(other.origin);
  for (Node& node : nodes_) node.graph = this;
  return *this;
}

Value Graph::append(Node node) {
  check_interrupt();  // Every importer and every pass comes by here.
  const TensorType& type = node.definition->type;
  require(family_->nodes < max_nodes, "the model needs more than {} nodes", max_nodes);
  check_rank(type.shape.size());
  for (const Dim& size : type.shape) check({size, "a size cannot be {}", {size}});
  // Sizes in bytes must not overflow later, when no node is left to blame.
  product(type.shape) * static_cast<int64_t>(size_of(type.dtype));
  for (const Value operand : node.operands) {
    require(operand->graph == this, "an operand belongs to another graph");
  }
  node.graph = this;
  node.id = nodes_.size();
  node.source = source_;
  ++family_->nodes;
  return Value(&nodes_.emplace_back(std::move(node)));
}

Value Graph::input(std::string name, TensorType type) {
  require(!input_names_.contains(name), "two inputs are named {}", quote(name));
  family_->dim_names.merge(dim_names(type.shape));
  const Value value = append(leaf(prim::input, std::move(type)));
  input_names_.insert(name);
  inputs_.push_back({std::move(name), value});
  return value;
}

Value Graph::constant(Constant value) {
  Node node = leaf(prim::constant, {value.dtype(), to_dims(value.shape())});
  node.constant = std::move(value);
  return append(std::move(node));
}

Value Graph::weight(std::string name, Constant value) {
  return weights_.emplace_back(NamedValue{std::move(name), constant(std::move(value))}).value;
}

Value Graph::add(const Primitive& primitive, Values operands, Attributes attributes,
                 Regions regions) {
  for (const Value operand : operands) {
    require(operand->is_control() == (&primitive == &prim::result),
            "control flow is read by result, and result reads nothing else");
  }
  const Call call{primitive, operand_types(operands), attributes, regions};
  const auto definition = std::make_shared<Definition>(primitive.define(call));
  require(regions.empty() || !definition->body, "only control flow has regions");
  for (const DimRule& rule : definition->rules) check(rule);
  if (definition->defines) family_->dim_names.merge(dim_names(*definition->defines));
  return append({.primitive = &primitive,
                 .operands = std::move(operands),
                 .attributes = std::move(attributes),
                 .definition = definition,
                 .role = role_of(primitive, *definition),
                 .regions = std::move(regions)});
}

Value Graph::copy(const Node& node, Values operands) {
  if (!std::ranges::equal(operands, node.operands, {}, &Value::type, &Value::type)) {
    return add(*node.primitive, std::move(operands), node.attributes, node.regions);
  }
  Node same = node;
  same.operands = std::move(operands);
  return append(std::move(same));
}

void Graph::output(std::string name, Value value) {
  require(value->graph == this, "an output belongs to another graph");
  require(!value->is_control(), "control flow is read by result, and cannot be an output");
  require(output_names_.insert(name).second, "two outputs are named {}", quote(name));
  outputs_.push_back({std::move(name), value});
}

Value Graph::find_input(const std::string& name) const { return find(inputs_, name); }
Value Graph::find_output(const std::string& name) const { return find(outputs_, name); }

void Graph::remove_outputs() {
  outputs_.clear();
  output_names_.clear();
}

Graph Graph::region() const {
  require(depth_ < max_region_depth, "branches and loops are nested more than {} deep",
          max_region_depth);
  Graph inner;
  inner.source_ = source_;
  inner.family_ = family_;
  inner.depth_ = depth_ + 1;
  return inner;
}

Dim Graph::new_dim() {
  for (size_t number = family_->dim_names.size();; ++number) {
    const auto [name, is_new] = family_->dim_names.insert(fmt::format("dynamic_{}", number));
    if (is_new) return Dim::symbol(*name);
  }
}

void Graph::check(DimRule rule) {
  if (rule.condition.range().min >= 0 || conditions_.contains(rule.condition)) return;
  if (proves_le(0, rule.condition)) return;
  require<DimError>(!proves_le(rule.condition, -1), "{}", rule);
  conditions_.insert(rule.condition);
  checks_.push_back({std::move(rule), source_});
}

void Graph::check_equal(const Dim& a, const Dim& b, std::string rule, Dims values) {
  check({equality(a, b), std::move(rule), std::move(values)});
}

void Graph::check_divisors(const Dims& sizes) {
  std::set<const Atom*> seen;
  for (Dims waiting = sizes; !waiting.empty();) {
    const Dim size = std::move(waiting.back());
    waiting.pop_back();
    for (const Term& term : size.terms()) {
      for (const auto& atom : term.factors) {
        if (atom->is_leaf() || !seen.insert(atom.get()).second) continue;
        if (atom->kind == Atom::Kind::Div || atom->kind == Atom::Kind::Mod)
          check({atom->right - 1, "a size cannot be divided by {}", {atom->right}});
        waiting.insert(waiting.end(), {atom->left, atom->right});
      }
    }
  }
}

std::vector<TensorType> operand_types(const Values& operands) {
  std::vector<TensorType> types;
  for (const Value operand : operands) {
    if (operand->is_control()) return operand->definition->results;
    types.push_back(operand.type());
  }
  return types;
}

std::set<std::string> dim_names(const Dims& dims) {
  std::set<std::string> names;
  std::set<std::string> opened;
  for (const Dim& d : dims) add_dim_names(d, names, opened);
  return names;
}

void verify_that(bool holds, const Node& node, std::string_view fault) {
  if (!holds)
    bug(fmt::format("v{}, the {} of {}, {}", node.id, node.primitive->name, node.source, fault));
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
