#include "frontend/onnx/scope.h"

#include <algorithm>
#include <ranges>

#include "frontend/onnx/functions.h"
#include "frontend/onnx/legacy_opsets.h"
#include "frontend/onnx/operators.h"
#include "frontend/unbound.h"
#include "ir/graph/dim_error.h"
#include "ir/reference/interpreter.h"
#include "ops/math/random.h"

namespace trivet::onnx {
namespace {

/// Adds to `error` what the user can do about it.
[[noreturn]] void fail_unbound(const std::string& error, const std::vector<std::string>& inputs,
                               const std::vector<std::string>& sizes) {
  std::vector<std::string> fixes;
  if (inputs.empty() && sizes.empty()) {
    fixes.push_back(fmt::format("it depends on a loop's progress, or on work on over {} elements",
                                max_folded_elements));
  }
  if (!inputs.empty()) {
    fixes.push_back(fmt::format("bind the input{} {} with params=", inputs.size() == 1 ? "" : "s",
                                list_names(inputs)));
  }
  if (!sizes.empty()) {
    fixes.push_back(fmt::format("fix the size{} {} with dims=", sizes.size() == 1 ? "" : "s",
                                list_names(sizes)));
  }
  throw UnboundError(fmt::format("{}: {}", error, fmt::join(fixes, ", and ")), inputs, sizes);
}

/// The sizes that take part in a node's values, rather than only in its shape.
Dims sizes_used(const Node& node) {
  Dims used;
  if (node.operands.empty() || node.is_control() || node.is(prim::slice)) {
    for (const auto& [name, values] : node.attributes.written()) used = join(used, values);
  }
  return used;
}

}  // namespace

std::string name_of(const NodeProto& node) {
  const auto named = std::ranges::find_if_not(node.outputs, &std::string_view::empty);
  return std::string(node.name.empty() && named != node.outputs.end() ? *named : node.name);
}

void at(const std::string& place, const std::function<void()>& work) {
  try {
    work();
  } catch (const UnboundError& error) {
    throw UnboundError(fmt::format("{}: {}", place, error.what()), error.inputs, error.sizes);
  } catch (const DimError& error) {
    fail<DimError>("{}: {}", place, error.what());
  } catch (const ModelError& error) {
    fail("{}: {}", place, error.what());
  }
}

Scope::Scope(Scope& outer, Graph& graph, int64_t opset, std::string prefix)
    : model_(outer.model_),
      graph_(graph),
      opset_(opset),
      outer_(&outer),
      depth_(outer.depth_ + 1),
      place_(outer.place_),
      in_loop_(outer.in_loop_),
      prefix_(std::move(prefix)) {
  require(depth_ <= max_region_depth, "subgraphs and functions are nested more than {} deep",
          max_region_depth);
}

Scope::Scope(Scope& outer, ops::Region& region, const Dims& iteration)
    : Scope(outer, region.graph(), outer.opset_, outer.prefix_) {
  region_ = &region;
  // The count of nodes tells apart subgraphs whose nodes have the same names.
  place_ = join(join(place_, {static_cast<int64_t>(model_.converted)}), iteration);
  in_loop_ |= !iteration.empty();
}

void Scope::define(std::string_view name, Item item) {
  require(names_.emplace(name, std::move(item)).second, "{} is defined twice", quote(name));
}

Item Scope::find(std::string_view name) {
  if (const auto found = names_.find(std::string(name)); found != names_.end())
    return found->second;
  require(region_ != nullptr, "{} is not an input, an initializer or an earlier node's output",
          quote(name));
  Item item = outer_->find(name);
  for (Value& tensor : item.tensors) tensor = region_->capture(tensor);
  return item;
}

Value Scope::random_key() {
  if (outer_ == nullptr) return ops::random_key(graph_);
  return region_ != nullptr ? region_->capture(outer_->random_key()) : outer_->random_key();
}

void Scope::convert(const NodeProto& node) {
  require(++model_.converted <= max_nodes, "the model unfolds to more than {} nodes", max_nodes);
  const Source source{prefix_ + name_of(node), std::string(node.op)};
  graph_.set_source(source);
  at(to_text(source), [&] {
    Items inputs;
    for (const std::string_view name : node.inputs) {
      inputs.push_back(name.empty() ? Item() : find(name));
    }
    const Items results = build(node, inputs, source);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      require(i < results.size(), "output {} ({}) is not supported", i, quote(node.outputs[i]));
      define(node.outputs[i], results[i]);
    }
  });
}

Items Scope::build(const NodeProto& node, const Items& inputs, const Source& source) {
  const Operator* row = find_operator(node);
  if (row == nullptr) {
    const FunctionProto* function = find_function(model_.proto, node);
    require(function != nullptr, "the operator is not supported");
    return call(*function, node, inputs, source);
  }
  try {
    NodeReader reader(node, inputs, *this);
    upgrade_legacy_node(node.op, reader);
    Items results = row->build(reader);
    reader.finish();
    return results;
  } catch (const Unknown& error) {
    Causes causes;
    trace(error.value ? Values{error.value} : Values(), dim_names(error.sizes), causes);
    fail_unbound(error.what(), {causes.inputs.begin(), causes.inputs.end()},
                 {causes.sizes.begin(), causes.sizes.end()});
  }
}

Items Scope::call(const FunctionProto& function, const NodeProto& node, const Items& inputs,
                  const Source& source) {
  require(inputs.size() <= function.inputs.size(), "its function takes {} inputs, not {}",
          function.inputs.size(), inputs.size());
  Scope inner(*this, graph_, checked_opset(function.opset.value_or(opset_)), source.name + "/");
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    inner.define(function.inputs[i], i < inputs.size() ? inputs[i] : Item());
  }
  for (const NodeProto& step : instantiate(function, node)) inner.convert(step);
  Items results;
  for (const std::string_view name : function.outputs) results.push_back(inner.find(name));
  return results;
}

Items Scope::run(const GraphProto& body, const Items& arguments, ops::Region& region,
                 const Dims& iteration) {
  require(!body.has_sparse_initializers, "sparse initializers are not supported");
  Scope inner(*this, region, iteration);
  for (const TensorProto& initializer : body.initializers) {
    const auto add = [&](const Constant& value) { return region.graph().constant(value); };
    inner.define(initializer.name, tensors().read(initializer, add));
  }
  size_t count = 0;
  for (const ValueInfoProto& input : body.inputs) {
    // Old files list the initializers as inputs too, after the true ones.
    if (count >= arguments.size() && inner.names_.contains(std::string(input.name))) continue;
    if (count < arguments.size()) inner.names_[std::string(input.name)] = arguments[count];
    ++count;
  }
  require(count == arguments.size(), "its subgraph takes {} inputs, but is given {}", count,
          arguments.size());
  const Source source = region.graph().source();
  for (const NodeProto& node : body.nodes) inner.convert(node);
  region.graph().set_source(source);
  Items results;
  for (const ValueInfoProto& output : body.outputs) results.push_back(inner.find(output.name));
  return results;
}

/// One sweep from the last node to the first suffices, since all that a node needs comes before it.
void Scope::trace(Values open, std::set<std::string> sizes, Causes& causes) const {
  if (outer_ != nullptr && &outer_->graph_ == &graph_) {
    outer_->trace(std::move(open), std::move(sizes), causes);
    return;
  }
  std::vector<bool> needed(graph_.nodes().size());
  for (const Value value : open) needed[value->id] = true;
  for (const Node& node : std::views::reverse(graph_.nodes())) {
    const std::set<std::string> defined = dim_names(node.is_control() ? node.defines() : Dims());
    const auto is_wanted = [&](const std::string& name) { return sizes.contains(name); };
    if (!needed[node.id] && std::ranges::none_of(defined, is_wanted)) continue;
    for (const Value operand : node.operands) needed[operand->id] = true;
    sizes.merge(dim_names(sizes_used(node)));
  }
  const std::vector<NamedValue>& inputs = graph_.inputs();
  if (outer_ != nullptr) {
    const Values& captured = region_->captured();
    Values outside;
    for (size_t i = 0; i < captured.size(); ++i) {
      if (needed[inputs[inputs.size() - captured.size() + i].value->id])
        outside.push_back(captured[i]);
    }
    outer_->trace(outside, sizes, causes);
    return;
  }
  for (const auto& [name, value] : inputs) {
    if (needed[value->id]) causes.inputs.insert(name);
    for (const std::string& size : dim_names(value.shape())) {
      if (sizes.contains(size)) causes.sizes.insert(size);
    }
  }
}

}  // namespace trivet::onnx
