#include "frontend/mxnet/symbol.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "io/json.h"
#include "ir/graph/graph.h"

namespace trivet::mxnet {
namespace {

// A version is major * 10000 + minor * 100 + patch.
constexpr int64_t unnumbered_version = 800;
constexpr int64_t first_with_statistics = 900;
constexpr int64_t first_with_negative_axes = 905;

int64_t read_version(const Json& file) {
  if (!file["attrs"].is_set()) return unnumbered_version;
  const Json version = file["attrs"]["mxnet_version"];
  if (!version.is_set()) return unnumbered_version;
  const std::vector<Json> pair = version.elements();
  if (pair.size() != 2) version.refuse("a type and a number");
  return pair[1].integer(0, std::numeric_limits<int32_t>::max());
}

/// `places` has the position in the symbol of each of the file's nodes so far.
std::vector<Entry> read_entries(const Json& list, const std::vector<size_t>& places) {
  std::vector<Entry> entries;
  for (const Json& entry : list.elements()) {
    const std::vector<Json> numbers = entry.elements();
    if (numbers.size() < 2 || places.empty())
      entry.refuse("an earlier node and one of its outputs");
    entries.push_back({places[numbers[0].integer(0, std::ssize(places) - 1)],
                       static_cast<size_t>(numbers[1].integer(0, max_nodes))});
  }
  return entries;
}

SymbolNode read_node(const Json& json, const std::vector<size_t>& places) {
  SymbolNode node{json["op"].text(), json["name"].text(), read_entries(json["inputs"], places)};
  for (const char* spelling : {"param", "attr", "attrs"}) {  // From the oldest to the newest.
    const Json attributes = json[spelling];
    if (!attributes.is_set()) continue;
    for (const std::string& key : attributes.keys()) node.attributes[key] = attributes[key].text();
  }
  return node;
}

/// Whether the operator's second input is a label, which only training reads.
bool takes_label(std::string_view op) {
  return op == "Softmax" || op == "SoftmaxOutput" || op == "SVMOutput" ||
         op.ends_with("RegressionOutput");
}

void add_node(Symbol& symbol, SymbolNode node, int64_t version) {
  if (takes_label(node.op) && node.inputs.size() == 2) node.inputs.pop_back();
  const bool lacks_statistics =
      node.op == "BatchNorm_v1" || (node.op == "BatchNorm" && version < first_with_statistics);
  if (lacks_statistics && node.inputs.size() == 3) {
    for (const char* suffix : {"_moving_mean", "_moving_var"}) {
      node.inputs.push_back({symbol.nodes.size(), 0});
      symbol.nodes.push_back({"null", node.name + suffix});
    }
  }
  if (version < first_with_negative_axes && (node.op == "argmax" || node.op == "argmin")) {
    const auto axis = node.attributes.find("axis");
    if (axis != node.attributes.end() && axis->second == "-1") node.attributes.erase(axis);
  }
  symbol.nodes.push_back(std::move(node));
}

Symbol without_dead_nodes(Symbol all) {
  std::vector<bool> live(all.nodes.size());
  for (const Entry& head : all.heads) live[head.node] = true;
  for (size_t i = all.nodes.size(); i-- > 0;) {
    for (const Entry& input : all.nodes[i].inputs) live[input.node] = live[input.node] || live[i];
  }
  Symbol kept{.heads = all.heads};
  std::vector<size_t> places(all.nodes.size());
  for (size_t i = 0; i < all.nodes.size(); ++i) {
    if (!live[i]) continue;
    places[i] = kept.nodes.size();
    kept.nodes.push_back(std::move(all.nodes[i]));
    for (Entry& input : kept.nodes.back().inputs) input.node = places[input.node];
  }
  for (Entry& head : kept.heads) head.node = places[head.node];
  return kept;
}

}  // namespace

Symbol parse_symbol(std::string_view text, const std::string& place) {
  const Json file(text, place);
  const std::vector<std::string> keys = file.keys();
  require(std::ranges::binary_search(keys, "nodes") && std::ranges::binary_search(keys, "heads"),
          R"({} is JSON, but not a graph of MXNet's, which has "nodes" and "heads")", place);
  const int64_t version = read_version(file);
  Symbol symbol;
  std::vector<size_t> places;
  const std::vector<Json> nodes = file["nodes"].elements();
  require(nodes.size() <= max_nodes, "the model has more than {} nodes", max_nodes);
  for (const Json& node : nodes) {
    add_node(symbol, read_node(node, places), version);
    places.push_back(symbol.nodes.size() - 1);
  }
  symbol.heads = read_entries(file["heads"], places);
  require(!symbol.heads.empty(), "the model has no outputs");
  return without_dead_nodes(std::move(symbol));
}

}  // namespace trivet::mxnet
