#include "frontend/refusal.h"

#include <algorithm>

#include "support/text.h"

namespace trivet {
namespace {

constexpr size_t max_listed_errors = 20;

}  // namespace

std::string Refusal::message() const {
  std::vector<std::string> lines;
  if (!unknown.empty()) lines.emplace_back("the model uses operators that are not supported:");
  for (const auto& [op, nodes] : unknown) {
    lines.push_back(fmt::format("  {} in node{} {}", quote(op), nodes.size() == 1 ? "" : "s",
                                list_names(nodes)));
  }
  const size_t listed = std::min(errors.size(), max_listed_errors);
  lines.insert(lines.end(), errors.begin(), errors.begin() + listed);
  if (listed < errors.size()) lines.push_back(fmt::format("and {} more", errors.size() - listed));
  return fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace trivet
