// Division, remainder, minimum and maximum: each is simplified as far as can be proved, and what is
// left becomes an atom.
#include <algorithm>
#include <iterator>
#include <numeric>
#include <optional>
#include <set>

#include "ir/expr/dim.h"
#include "ir/expr/range.h"
#include "support/error.h"

namespace trivet {
namespace {

using Kind = Atom::Kind;

constexpr auto by_atom = [](const auto& a, const auto& b) { return compare(*a, *b) < 0; };

/// Whatever walks a formula recurses, and so does its destructor.
constexpr int max_depth = 4096;

int depth(const Dim& d) {
  int deepest = 0;
  for (const Term& term : d.terms()) {
    for (const auto& factor : term.factors) deepest = std::max(deepest, factor->depth);
  }
  return deepest;
}

/// Each clamped slice or uncertain broadcast repeats the dim before it several times, so formulas
/// would grow exponentially with a model's depth. A heavy one gets a name instead, which depends
/// only on the formula, so that equal dims stay equal.
Dim abbreviate(const Dim& size) {
  constexpr int64_t max_weight = 24;
  if (weight(size) <= max_weight || any_variable(size)) return size;
  const std::string name = fmt::format("size_{:016x}", std::hash<std::string>()(to_text(size)));
  return Dim(
      std::make_shared<Atom>(Atom{Kind::Symbol, size.range(), name, 0, size, 0, 0, depth(size)}));
}

Dim make_atom(Kind kind, const Dim& left, const Dim& right, Range range) {
  if (range.min == range.max && range.max != unbounded.max) return range.min;
  const int nesting = 1 + std::max(depth(left), depth(right));
  require(nesting <= max_depth,
          "a size's formula is nested more than {} deep: fix some sizes with dims=", max_depth);
  return abbreviate(Dim(std::make_shared<Atom>(
      Atom{kind, range, "", 0, left, right, 1 + weight(left) + weight(right), nesting})));
}

Term leading_term(const Dim& d) { return d.is_constant() ? Term{d.value(), {}} : d.terms()[0]; }
bool is_monomial(const Dim& d) { return d.terms().size() + (d.offset() != 0 ? 1 : 0) == 1; }

/// The first term of `a` that `divisor` divides, divided.
std::optional<Dim> divide_a_term(const Dim& a, const Term& divisor) {
  for (const Term& term : a.terms()) {
    if (term.scale % divisor.scale != 0 ||
        !std::ranges::includes(term.factors, divisor.factors, by_atom)) {
      continue;
    }
    Term quotient{term.scale / divisor.scale, {}};
    std::ranges::set_difference(term.factors, divisor.factors, std::back_inserter(quotient.factors),
                                by_atom);
    return Dim({quotient}, 0);
  }
  return std::nullopt;
}

/// `a == quotient * b + remainder`, whatever the values. `exact` says that the remainder is proved
/// to lie in [0, b).
struct Division {
  Dim quotient;
  Dim remainder;
  bool exact;
};

Division divide(const Dim& a, const Dim& b) {
  const auto in_range = [&](const Dim& r) { return proves_le(0, r) && proves_le(r + 1, b); };
  if (in_range(a)) return {0, a, true};
  const Term lead = leading_term(b);
  Dim quotient = b.is_constant() ? floor_div(a.offset(), b.value()) : 0;
  Dim remainder = a - quotient * b;
  while (const std::optional<Dim> step = divide_a_term(remainder, lead)) {
    quotient = quotient + *step;
    remainder = remainder - *step * b;
  }
  // A remainder of 0 is in range for every divisor that matters, though `1 <= b` may not be proved.
  if (remainder == 0 || in_range(remainder)) return {quotient, remainder, true};
  if (in_range(remainder + b)) return {quotient - 1, remainder + b, true};
  // Dividing by a sum can leave more terms than it found.
  return is_monomial(b) ? Division{quotient, remainder, false} : Division{0, a, false};
}

/// `a == high * factor + low` with `low` in [0, factor), and `b == divisor * factor`.
struct Factored {
  Dim factor;
  Dim high;
  Dim low;
  Dim divisor;
};

/// Looks for a factor of `b` under which the small part of `a` cannot change `a / b`. This is what
/// shows that the lanes of a vector stay within one row.
std::optional<Factored> factor_out(const Dim& a, const Dim& b) {
  if (!is_monomial(b)) return std::nullopt;
  const Term lead = leading_term(b);
  std::set<Dim, DimOrder> tried{1, b};
  for (const Term& term : a.terms()) {
    Term common{std::gcd(term.scale, lead.scale), {}};
    std::ranges::set_intersection(term.factors, lead.factors, std::back_inserter(common.factors),
                                  by_atom);
    const Dim factor({common}, 0);
    if (!tried.insert(factor).second || factor.range().min < 0) continue;
    const Division parts = divide(a, factor);
    if (parts.exact) return Factored{factor, parts.quotient, parts.remainder, b / factor};
  }
  return std::nullopt;
}

/// The atom of the given kind, if `d` is that atom plus a constant.
const Atom* shifted_atom(const Dim& d, Kind kind) {
  const Atom* atom =
      d.terms().size() == 1 && d.terms()[0].scale == 1 && d.terms()[0].factors.size() == 1
          ? d.terms()[0].factors[0].get()
          : nullptr;
  return atom != nullptr && atom->kind == kind ? atom : nullptr;
}

/// What is left of a division once the multiples of `b` are out of `a`.
Dim divide_remainder(const Dim& a, const Dim& b) {
  if (const auto parts = factor_out(a, b)) return parts->high / parts->divisor;
  if (const Atom* inner = shifted_atom(a, Kind::Div)) {
    return (inner->left + a.offset() * inner->right) / (inner->right * b);
  }
  return make_atom(Kind::Div, a, b, a.range() / b.range());
}

Dim extreme(Kind kind, const Dim& a, const Dim& b) {
  const bool least = kind == Kind::Min;
  if (proves_le(a, b)) return least ? a : b;
  if (proves_le(b, a)) return least ? b : a;
  const Range x = a.range();
  const Range y = b.range();
  const Range range = least ? Range{std::min(x.min, y.min), std::min(x.max, y.max)}
                            : Range{std::max(x.min, y.min), std::max(x.max, y.max)};
  return compare(a, b) < 0 ? make_atom(kind, a, b, range) : make_atom(kind, b, a, range);
}

/// `d` with one remainder written as `x - c*(x/c)`, if that makes it lighter.
std::optional<Dim> recombine_once(const Dim& d) {
  for (const Term& term : d.terms()) {
    for (const auto& factor : term.factors) {
      if (factor->kind != Kind::Mod) continue;
      const auto [scale, rest] = split(d, *factor);
      if (weight(rest) == 0) continue;
      Dim candidate =
          rest + scale * (factor->left - factor->right * (factor->left / factor->right));
      if (weight(candidate) < weight(d)) return candidate;
    }
  }
  return std::nullopt;
}

}  // namespace

Dim operator/(const Dim& a, const Dim& b) {
  if (b == 1) return a;
  if (b.range().max <= 0) return 0;
  if (a.is_constant() && b.is_constant()) return floor_div(a.value(), b.value());
  const Division parts = divide(a, b);
  return parts.exact ? parts.quotient : parts.quotient + divide_remainder(parts.remainder, b);
}

Dim operator%(const Dim& a, const Dim& b) {
  if (b.range().max <= 1) return 0;
  if (a.is_constant() && b.is_constant()) return a - b * (a / b);
  const Division parts = divide(a, b);
  const Dim& rest = parts.remainder;
  if (parts.exact) return rest;
  if (const auto found = factor_out(rest, b)) {
    return found->factor * (found->high % found->divisor) + found->low;
  }
  const Atom* inner = shifted_atom(rest, Kind::Mod);
  if (inner != nullptr && inner->right % b == 0) return (inner->left + rest.offset()) % b;
  return make_atom(Kind::Mod, rest, b, {0, (b - 1).range().max});
}

Dim ceil_div(const Dim& a, const Dim& b) { return (a + b - 1) / b; }

Dim min(const Dim& a, const Dim& b) { return extreme(Kind::Min, a, b); }
Dim max(const Dim& a, const Dim& b) { return extreme(Kind::Max, a, b); }

Dim recombine(Dim d) {
  while (std::optional<Dim> lighter = recombine_once(d)) d = *std::move(lighter);
  return d;
}

}  // namespace trivet
