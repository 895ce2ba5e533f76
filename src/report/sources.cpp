#include "report/sources.h"

#include <algorithm>
#include <map>

#include "runtime/exec/signature.h"

namespace trivet::report {
namespace {

struct SourceNode {
  std::string name;
  std::string op;
};

/// Takes `node "fc2" (Gemm)` apart, and leaves the name escaped. Other text is all name.
SourceNode parse(const std::string& source) {
  constexpr std::string_view before = "node \"", between = "\" (";
  const size_t end = source.rfind(between);
  if (!source.starts_with(before) || !source.ends_with(')') || end == std::string::npos) {
    return {runtime::printable(source)};
  }
  const size_t op = end + between.size();
  return {source.substr(before.size(), end - before.size()),
          runtime::printable(source.substr(op, source.size() - 1 - op))};
}

/// Exporters end a path with the operator, and perhaps a number: "/layer.0/ffn/MatMul_1". Merged
/// nodes are named "a + b", and give a scope each.
std::vector<std::string> scopes_of(const std::vector<std::string>& sources) {
  constexpr std::string_view plus = " + ";
  std::vector<std::string> scopes;
  for (const std::string& source : sources) {
    const auto [names, op] = parse(source);
    for (size_t first = 0, end = 0; first < names.size(); first = end + plus.size()) {
      end = std::min(names.find(plus, first), names.size());
      const std::string name = names.substr(first, end - first);
      const size_t last = name.rfind('/' + op);
      scopes.push_back(op.empty() || last == 0 ? name : name.substr(0, last));
    }
  }
  return scopes;
}

/// A number at the end stays, since in "node_MatMul_12" it is all that tells the node.
std::string with_stars(std::string name) {
  constexpr std::string_view digits = "0123456789";
  for (size_t first = name.find_first_of(digits); first != std::string::npos;
       first = name.find_first_of(digits, first)) {
    const size_t end = name.find_first_not_of(digits, first);
    if (end == std::string::npos) break;
    name.replace(first, end - first, "*");
  }
  return name;
}

}  // namespace

std::vector<std::string> operators_of(const std::vector<std::string>& sources) {
  std::vector<std::string> operators;
  for (const std::string& source : sources) {
    const std::string op = parse(source).op;
    if (!op.empty() && std::ranges::count(operators, op) == 0) operators.push_back(op);
  }
  return operators;
}

std::vector<std::string> places_of(const std::vector<std::string>& sources) {
  std::vector<std::string> places;
  std::map<std::string, size_t> place_of_pattern;
  for (const std::string& scope : scopes_of(sources)) {
    const auto [known, is_new] = place_of_pattern.emplace(with_stars(scope), places.size());
    if (is_new) places.push_back(scope);
    if (places[known->second] != scope) places[known->second] = known->first;
  }
  return places;
}

}  // namespace trivet::report
