#include "frontend/mxnet/import.h"

#include <algorithm>
#include <set>

#include "frontend/mxnet/operators.h"
#include "frontend/mxnet/variables.h"
#include "frontend/refusal.h"

namespace trivet::mxnet {
namespace {

/// This comes before all else, since no option would make up for an operator that is missing.
void check_operators(const Symbol& symbol) {
  Refusal refusal;
  for (const SymbolNode& node : symbol.nodes) {
    if (!node.is_variable() && !all_operators().contains(node.op))
      refusal.unknown[node.op].push_back(node.name);
  }
  if (!refusal.unknown.empty()) throw ModelError(refusal.message());
}

class Importer {
 public:
  explicit Importer(const Symbol& symbol) : symbol_(symbol) {}

  Graph import(const std::string& path, const CompileOptions& options) && {
    const std::map<std::string, Value> variables =
        declare_variables(graph_, symbol_, path, options);
    Refusal refusal;
    for (const SymbolNode& node : symbol_.nodes) {
      try {
        results_.push_back(node.is_variable() ? Values{variables.at(node.name)} : convert(node));
      } catch (const ModelError& error) {
        refusal.errors.push_back(fmt::format("{}: {}", graph_.source(), error.what()));
        results_.emplace_back();
      }
    }
    if (!refusal.errors.empty()) throw ModelError(refusal.message());
    graph_.set_source({});
    add_outputs();
    return std::move(graph_);
  }

 private:
  /// A node that depends on a refused one gives nothing, and no error of its own.
  Values convert(const SymbolNode& node) {
    ++graph_.origin.operators[node.op];
    graph_.set_source({node.name, node.op});
    Values inputs;
    for (const Entry& input : node.inputs) {
      if (results_[input.node].empty()) return {};
      inputs.push_back(find(input));
    }
    NodeReader reader(graph_, node, std::move(inputs));
    Values results = all_operators().at(node.op)(reader);
    reader.finish();
    for (Value& result : results) result = reader.rounded(result);
    return results;
  }

  Value find(const Entry& entry) const {
    const SymbolNode& node = symbol_.nodes[entry.node];
    require(entry.output < results_[entry.node].size(), "output {} of {} is not supported",
            entry.output, Source{node.name, node.op});
    return results_[entry.node][entry.output];
  }

  /// They are named as MXNet names them, but there two nodes may share a name.
  void add_outputs() {
    std::set<std::string> taken;
    for (const Entry& head : symbol_.heads) {
      std::string name = symbol_.nodes[head.node].name + "_output";
      if (results_[head.node].size() > 1) name += std::to_string(head.output);
      if (taken.contains(name)) name += fmt::format("_{}", taken.size());
      taken.insert(name);
      graph_.output(name, find(head));
    }
  }

  const Symbol& symbol_;
  Graph graph_;
  std::vector<Values> results_;  ///< Of each node.
};

}  // namespace
}  // namespace trivet::mxnet

namespace trivet {

bool is_mxnet_symbol(std::string_view text) {
  const auto skip_space = [](std::string_view rest) {
    return rest.substr(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
  };
  text = skip_space(text);
  return text.starts_with('{') && skip_space(text.substr(1)).starts_with('"');
}

Graph import_mxnet(std::string_view text, const std::string& path, const CompileOptions& options) {
  const mxnet::Symbol symbol =
      mxnet::parse_symbol(text, path.empty() ? "the given data" : quote(path));
  mxnet::check_operators(symbol);
  return mxnet::Importer(symbol).import(path, options);
}

}  // namespace trivet
