#include "passes/analysis/estimates.h"

#include <algorithm>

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

std::vector<int64_t> typical_shape(Value image) {
  Bindings sizes;
  std::vector<int64_t> shape;
  for (const Dim& size : image.shape()) {
    assume(size, shape.empty() ? 1 : 224, sizes);
    shape.push_back(std::max<int64_t>(evaluate(size, sizes), 1));
  }
  return shape;
}

}  // namespace trivet
