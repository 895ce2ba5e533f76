#include "report/sources.h"

#include <algorithm>
#include <map>

#include "runtime/signature.h"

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

/// Exporters end a path with the operator, and perhaps a number: "/layer.0/ffn/MatMul_1".
std::string scope_of(const SourceNode& node) {
  const size_t last = node.name.rfind('/' + node.op);
  return node.op.empty() || last == 0 ? node.name : node.name.substr(0, last);
}

std::string with_stars(const std::string& name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::string pattern;
  for (size_t i = 0; i < name.size(); ++i) {
    if (!is_digit(name[i])) {
      pattern += name[i];
    } else if (i == 0 || !is_digit(name[i - 1])) {
      pattern += '*';
    }
  }
  return pattern;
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
  for (const std::string& source : sources) {
    const std::string scope = scope_of(parse(source));
    if (scope.empty()) continue;
    const auto [known, is_new] = place_of_pattern.emplace(with_stars(scope), places.size());
    if (is_new) places.push_back(scope);
    if (places[known->second] != scope) places[known->second] = known->first;
  }
  return places;
}

}  // namespace trivet::report
