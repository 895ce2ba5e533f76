#include "frontend/onnx/refusals.h"

#include <algorithm>

#include "frontend/onnx/functions.h"
#include "frontend/onnx/operators.h"
#include "frontend/onnx/scope.h"
#include "frontend/unbound.h"

namespace trivet::onnx {

Refusals::Refusals(const ModelProto& model) : model_(model) {
  Survey all;
  for (const NodeProto& node : model.graph.nodes) {
    const Survey found = survey(node, 0);
    if (found.has_unknown) hopeless_.insert(&node);
    all.add(found);
  }
}

void Refusals::Survey::add(const Survey& other) {
  has_unknown |= other.has_unknown;
  nodes += other.nodes;
  require(nodes <= max_nodes, "the model unfolds to more than {} nodes", max_nodes);
}

Refusals::Survey Refusals::survey(const NodeProto& node, int depth) {
  require(depth <= max_region_depth, "subgraphs and functions are nested more than {} deep",
          max_region_depth);
  Survey found{.nodes = 1};
  if (find_operator(node) == nullptr) {
    const FunctionProto* function = find_function(model_, node);
    if (function == nullptr) {
      const char* dot = node.domain.empty() ? "" : ".";
      refusal_.unknown[fmt::format("{}{}{}", node.domain, dot, node.op)].push_back(name_of(node));
      found.has_unknown = true;
    } else {
      if (functions_.try_emplace(function).second)
        functions_[function] = survey(function->nodes, depth + 1);
      found.add(functions_[function]);
    }
  }
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph != nullptr) found.add(survey(attribute.graph->nodes, depth + 1));
  }
  return found;
}

Refusals::Survey Refusals::survey(const std::vector<NodeProto>& nodes, int depth) {
  Survey found;
  for (const NodeProto& node : nodes) found.add(survey(node, depth));
  return found;
}

bool Refusals::reads_lost(const NodeProto& node) const {
  const auto is_lost = [&](std::string_view name) { return !name.empty() && lost_.contains(name); };
  const auto in_subgraph = [&](const AttributeProto& attribute) {
    return attribute.graph != nullptr &&
           (std::ranges::any_of(attribute.graph->outputs, is_lost, &ValueInfoProto::name) ||
            std::ranges::any_of(attribute.graph->nodes,
                                [&](const NodeProto& inner) { return reads_lost(inner); }));
  };
  return std::ranges::any_of(node.inputs, is_lost) ||
         std::ranges::any_of(node.attributes, in_subgraph);
}

void Refusals::attempt(const std::function<void()>& work) {
  try {
    work();
  } catch (const ModelError& error) {
    if (refusal_.unknown.empty()) throw;
    refusal_.errors.emplace_back(error.what());
    throw_if_any();
  } catch (const InputError&) {
    throw_if_any();  // No option would make up for an operator that is missing.
    throw;
  }
}

void Refusals::attempt(const NodeProto& node, const std::function<void()>& convert) {
  try {
    if (!hopeless_.contains(&node) && (lost_.empty() || !reads_lost(node))) {
      convert();
      return;
    }
  } catch (const UnboundError& error) {
    refusal_.errors.emplace_back(error.what());
    ++unbound_;
    inputs_.insert(error.inputs.begin(), error.inputs.end());
    sizes_.insert(error.sizes.begin(), error.sizes.end());
  } catch (const ModelError& error) {
    refusal_.errors.emplace_back(error.what());
  }
  lost_.insert(node.outputs.begin(), node.outputs.end());
}

void Refusals::throw_if_any() const {
  const std::string message = refusal_.message();
  if (message.empty()) return;
  if (!refusal_.unknown.empty() || unbound_ < refusal_.errors.size()) throw ModelError(message);
  throw UnboundError(message, {inputs_.begin(), inputs_.end()}, {sizes_.begin(), sizes_.end()});
}

}  // namespace trivet::onnx
