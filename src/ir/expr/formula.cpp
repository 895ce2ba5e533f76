#include "ir/expr/formula.h"

#include <algorithm>

#include "ir/expr/range.h"

namespace trivet {

size_t Slots::of(const Dim& variable) {
  const size_t slot = std::ranges::find(variables_, variable) - variables_.begin();
  if (slot == variables_.size()) variables_.push_back(variable);
  return slot;
}

Formula::Formula(const Dim& d, const Bindings& sizes, Slots& slots) : offset_(d.offset()) {
  for (const Term& term : d.terms()) {
    auto scale = static_cast<uint64_t>(term.scale);
    Dims varying;
    for (const auto& atom : term.factors) {
      if (const Dim factor(atom); any_variable(factor)) {
        varying.push_back(factor);
      } else {
        scale *= evaluate(factor, sizes);
      }
    }
    if (varying.size() == 1 && varying[0].atom()->is_leaf()) {
      multiples_.push_back({scale, slots.of(varying[0])});
      continue;
    }
    Product& product = products_.emplace_back(Product{scale});
    for (const Dim& factor : varying) {
      const Atom& atom = *factor.atom();
      product.factors.push_back({atom.kind});
      for (const Dim& operand : atom.is_leaf() ? Dims{factor} : Dims{atom.left, atom.right})
        product.factors.back().operands.emplace_back(operand, sizes, slots);
    }
  }
}

int64_t Formula::Factor::operator()(std::span<const int64_t> slots) const {
  const int64_t a = operands.front()(slots);
  if (kind == Atom::Kind::Variable) return a;
  const int64_t b = operands.back()(slots);
  switch (kind) {
    case Atom::Kind::Div: return b > 0 ? floor_div(a, b) : 0;
    case Atom::Kind::Mod: return b > 0 ? a - b * floor_div(a, b) : 0;
    case Atom::Kind::Min: return std::min(a, b);
    default: return std::max(a, b);
  }
}

uint64_t Formula::Product::operator()(std::span<const int64_t> slots) const {
  uint64_t value = scale;
  for (const Factor& factor : factors) value *= factor(slots);
  return value;
}

}  // namespace trivet
