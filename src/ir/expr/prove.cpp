// Proves inequalities between Dims, by replacing atoms with their bounds until intervals decide.
#include <algorithm>
#include <tuple>

#include "ir/expr/dim.h"
#include "trivet/error.hpp"

namespace trivet {
namespace {

using Kind = Atom::Kind;

/// An atom to eliminate from `scale * atom + rest`.
struct Step {
  const Atom* atom = nullptr;
  Split parts;
  bool rising = false;  ///< The sum grows with the atom, so its lower bound matters.
};

/// Whether the sum must hold for both operands of a minimum or maximum, rather than for either.
bool needs_both(const Step& step) {
  return step.atom->kind == (step.rising ? Kind::Min : Kind::Max);
}

/// Steps that lose nothing go first, then outer atoms before those that they may contain. A
/// variable goes before older ones, on which its extent may depend.
auto priority(const Step& step) {
  return std::tuple(needs_both(step), step.atom->weight, step.atom->id);
}

/// Those that have bounds to go by. In a product of sums, a few recur in hundreds of terms.
std::vector<const Atom*> distinct_atoms(const Dim& d) {
  std::vector<const Atom*> atoms;
  for (const Term& term : d.terms()) {
    for (const auto& factor : term.factors) {
      const auto is_same = [&](const Atom* known) { return compare(*known, *factor) == 0; };
      if (factor->kind != Kind::Symbol && std::ranges::none_of(atoms, is_same))
        atoms.push_back(factor.get());
    }
  }
  return atoms;
}

Step next_step(const Dim& d) {
  Step best;
  for (const Atom* atom : distinct_atoms(d)) {
    Step step{atom, split(d, *atom)};
    const Range scale = step.parts.scale.range();
    if (scale.min < 0 && scale.max > 0) continue;
    step.rising = scale.min >= 0;
    if (best.atom == nullptr || priority(step) > priority(best)) best = std::move(step);
  }
  return best;
}

bool nonnegative(const Dim& d, int& budget) {
  const Range range = d.range();
  if (range.min >= 0) return true;
  if (range.max < 0 || --budget < 0) return false;
  const Step step = next_step(d);
  if (step.atom == nullptr) return false;
  const Dim& left = step.atom->left;
  const Dim& right = step.atom->right;
  const Dim& scale = step.parts.scale;
  const Dim& rest = step.parts.rest;
  const auto holds_at = [&](const Dim& bound) { return nonnegative(scale * bound + rest, budget); };
  switch (step.atom->kind) {
    case Kind::Variable: return holds_at(step.rising ? 0 : left - 1);
    case Kind::Mod: return holds_at(step.rising ? 0 : right - 1);
    case Kind::Div: {
      // For integers, d >= 0 is the same as right*d + right - 1 >= 0, which has no division.
      const Dim multiple = step.rising ? left - right + 1 : left;
      return nonnegative(scale * multiple + rest * right + right - 1, budget);
    }
    default:
      return needs_both(step) ? holds_at(left) && holds_at(right)
                              : holds_at(left) || holds_at(right);
  }
}

}  // namespace

bool proves_le(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.value() <= b.value();
  if (a.range().max < b.range().min) return true;
  int budget = 64;
  try {
    return nonnegative(b - a, budget);
  } catch (const ModelError&) {
    return false;  // The proof overflowed, which shows nothing.
  }
}

}  // namespace trivet
