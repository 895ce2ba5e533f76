#include "passes/analysis/estimates.h"

#include <algorithm>

#include "ir/expr/range.h"

namespace trivet {
namespace {

/// Gives `value` to each size in `d` that has none yet.
void assume(const Dim& d, int64_t value, Bindings& sizes) {
  for (const Term& term : d.terms()) {
    for (const auto& atom : term.factors) {
      if (!atom->is_leaf() || atom->is_abbreviation()) {
        assume(atom->left, value, sizes);
        assume(atom->right, value, sizes);
      } else if (std::ranges::count(sizes, Dim(atom), &Bindings::value_type::first) == 0) {
        sizes.emplace_back(Dim(atom), std::clamp(value, atom->range.min, atom->range.max));
      }
    }
  }
}

}  // namespace

int64_t estimate(const Dim& d, int64_t guess) {
  int64_t sum = d.offset();
  for (const Term& term : d.terms()) {
    int64_t value = term.scale;
    for (const auto& factor : term.factors)
      value = saturate(__int128{value} * std::clamp(guess, factor->range.min, factor->range.max));
    sum = saturate(__int128{sum} + value);
  }
  return std::clamp<int64_t>(sum, 1, max_dim);
}

std::vector<int64_t> typical_shape(Value image) {
  Bindings sizes;
  std::vector<int64_t> shape;
  for (const Dim& size : image.shape()) {
    assume(size, shape.empty() ? 1 : typical::image_side, sizes);
    shape.push_back(std::max<int64_t>(evaluate(size, sizes), 1));
  }
  return shape;
}

}  // namespace trivet
