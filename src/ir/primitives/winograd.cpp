#include "ir/primitives/winograd.h"

#include <numeric>

namespace trivet {
namespace {

using Numbers = std::vector<double>;

/// All the points but infinity.
Numbers finite_points(const WinogradAxis& axis) {
  Numbers points(axis.points() > 1 ? 1 : 0, 0.0);
  for (const double p : axis.pairs()) points.insert(points.end(), {p, -p});
  return points;
}

/// The coefficients, lowest first, of the matmul of (x - root) over all roots but number `skip`.
Numbers with_roots(const Numbers& roots, size_t skip) {
  Numbers product(roots.size() + 1);
  product[0] = 1;
  for (size_t i = 0; i < roots.size(); ++i) {
    if (i == skip) continue;
    for (size_t k = product.size(); k-- > 0;)
      product[k] = (k > 0 ? product[k - 1] : 0) - roots[i] * product[k];
  }
  return product;
}

/// The value of that matmul at the root that it skips.
double spread(const Numbers& roots, size_t skip) {
  double product = 1;
  for (size_t i = 0; i < roots.size(); ++i) product *= i == skip ? 1 : roots[skip] - roots[i];
  return product;
}

}  // namespace

bool WinogradAxis::exists() const {
  if (outputs == 1 && taps == 1) return true;
  return outputs > 1 && taps > 1 && outputs < 8 && taps < 8 && points() <= (is_whole ? 6 : 8) &&
         points() % 2 == 0;
}

std::vector<double> WinogradAxis::pairs() const {
  switch (points()) {
    case 4: return {1};
    case 6:  // The second two round half as much as the first, in as many FMAs.
      return is_whole ? Numbers{1, 2} : Numbers{0.625, 1.5};
    case 8: return {0.5, 1, 2};
    default: return {};
  }
}

WinogradAxis::Matrix WinogradAxis::input() const {
  const Numbers roots = finite_points(*this);
  Matrix rows;
  for (size_t i = 0; i <= roots.size(); ++i) rows.push_back(with_roots(roots, i));
  return rows;
}

WinogradAxis::Matrix WinogradAxis::weights() const {
  const Numbers roots = finite_points(*this);
  Matrix rows(points(), Numbers(taps));
  for (size_t i = 0; i < roots.size(); ++i) {
    rows[i][0] = is_whole ? 1 : 1 / spread(roots, i);
    for (int64_t tap = 1; tap < taps; ++tap) rows[i][tap] = rows[i][tap - 1] * roots[i];
  }
  rows.back().back() = 1;
  return rows;
}

std::vector<double> WinogradAxis::divisors() const {
  const Numbers roots = finite_points(*this);
  Numbers all(points(), 1);
  for (size_t i = 0; i < roots.size(); ++i) all[i] = spread(roots, i);
  return all;
}

int64_t WinogradAxis::denominator() const {
  int64_t multiple = 1;
  for (const double each : divisors()) multiple = std::lcm(multiple, static_cast<int64_t>(each));
  return multiple;
}

std::vector<WinogradAxis> winograd_axes(const attr::Conv& conv) {
  std::vector<WinogradAxis> axes;
  for (const int64_t outputs : conv.winograd.value_or(Integers()))
    axes.push_back({outputs, conv.window.size[axes.size()].value(), conv.widening});
  return axes;
}

}  // namespace trivet
