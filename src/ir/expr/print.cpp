// The text form of a Dim. The graph parser reads it back.
#include <algorithm>
#include <cctype>

#include "ir/expr/dim.h"
#include "support/text.h"

namespace trivet {
namespace {

std::string size_name(const std::string& name) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  const bool bare = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
                    name != "min" && name != "max" && std::ranges::all_of(name, plain);
  return bare ? name : quote(name);
}

std::string operand(const Dim& d) {
  // Without parentheses, -2/n would read as -(2/n), which rounds the other way.
  const bool simple = d.is_constant() ? d.value() >= 0 : d.atom() != nullptr && d.atom()->is_leaf();
  return simple ? to_text(d) : "(" + to_text(d) + ")";
}

std::string atom_text(const Atom& atom, bool alone) {
  switch (atom.kind) {
    case Atom::Kind::Symbol: return size_name(atom.name);
    case Atom::Kind::Variable: return fmt::format("i{}", atom.id);
    case Atom::Kind::Min: return fmt::format("min({},{})", atom.left, atom.right);
    case Atom::Kind::Max: return fmt::format("max({},{})", atom.left, atom.right);
    default: break;
  }
  const std::string text =
      operand(atom.left) + (atom.kind == Atom::Kind::Div ? "/" : "%") + operand(atom.right);
  return alone ? text : "(" + text + ")";
}

}  // namespace

std::string to_text(const Dim& d) {
  if (d.is_constant()) return std::to_string(d.value());
  std::string text;
  for (const Term& term : d.terms()) {
    if (term.scale > 0 && !text.empty()) text += '+';
    if (term.scale == -1) text += '-';
    if (term.scale != 1 && term.scale != -1) text += fmt::format("{}*", term.scale);
    for (size_t i = 0; i < term.factors.size(); ++i) {
      if (i > 0) text += '*';
      text += atom_text(*term.factors[i], term.scale == 1 && term.factors.size() == 1);
    }
  }
  return d.offset() == 0 ? text : fmt::format("{}{:+}", text, d.offset());
}

std::string to_text(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ",")); }

}  // namespace trivet
