// MXNet's graph, as its `-symbol.json` has it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace trivet::mxnet {

/// One of a node's outputs.
struct Entry {
  size_t node;
  size_t output;
};

struct SymbolNode {
  std::string op;
  std::string name;
  std::vector<Entry> inputs;
  std::map<std::string, std::string> attributes;  ///< As Python prints the values.

  /// An input or a weight. Only the file of weights tells which.
  bool is_variable() const { return op == "null"; }
};

struct Symbol {
  std::vector<SymbolNode> nodes;  ///< Each comes after its inputs.
  std::vector<Entry> heads;       ///< The outputs.
};

/// Reads the form of any version as that of the latest, and keeps only the nodes that inference
/// needs. Errors call the text `place`.
Symbol parse_symbol(std::string_view text, const std::string& place);

}  // namespace trivet::mxnet
