// The coefficients are minimax fits of the relative error, rounded to float32.
#include "backend/math.h"

#include <array>
#include <numbers>
#include <ranges>

namespace trivet {
namespace {

using loop::Builder;
using loop::Value;

/// The constant term comes first.
Value polynomial(Builder& b, const Value& x, std::span<const double> coefficients) {
  Value sum;
  for (const double c : std::views::reverse(coefficients)) {
    sum = sum ? b.mul_add(sum, x, b.constant_like(x, c)) : b.constant_like(x, c);
  }
  return sum;
}

/// The same, two terms at a time. It takes one more product, but rounds each term less often.
Value paired_polynomial(Builder& b, const Value& x, std::span<const double> coefficients) {
  const Value low = polynomial(b, x, coefficients.first(2));
  if (coefficients.size() == 2) return low;
  const Value high = paired_polynomial(b, x, coefficients.subspan(2));
  return b.mul_add(high, b.apply(Op::Mul, {x, x}), low);
}

/// A NaN stays one.
Value clamp(Builder& b, const Value& x, double low, double high) {
  return b.apply(Op::Min,
                 {b.apply(Op::Max, {x, b.constant_like(x, low)}), b.constant_like(x, high)});
}

/// e^x = 2^(n-1) * 2e^r, with n the integer nearest to x / ln 2. Taking n - 1 lets n reach 128, and
/// makes the scale 0 at the lower clamp, where the result is a denormal or nearly one.
Value exp(Builder& b, Value x) {
  static constexpr std::array twice_exp{2.0,          2.0,          1.0,          0.333331556,
                                        0.0833337084, 0.0167262815, 0.00278025702};
  // ln 2 in two parts. The first has so few bits that its product with n is exact.
  constexpr double ln2_high = 0.693359375;
  constexpr double ln2_low = std::numbers::ln2 - ln2_high;
  x = clamp(b, x, -87.5, 88.75);
  // Adding 1.5 * 2^23 rounds to an integer, and leaves n + 126 in the low bits.
  const Value rounder = b.constant_like(x, 0x1.8p23 + 126);
  const Value shifted = b.mul_add(x, b.constant_like(x, std::numbers::log2e), rounder);
  const Value n = b.apply(Op::Sub, {shifted, rounder});
  const Value r =
      b.mul_add(n, b.constant_like(x, -ln2_low), b.mul_add(n, b.constant_like(x, -ln2_high), x));
  const Value bits = b.bitcast(shifted, DType::I32);
  const Value scale =
      b.bitcast(b.apply(Op::Mul, {bits, b.constant_like(bits, 0x1p23)}), DType::F32);
  return b.apply(Op::Mul, {polynomial(b, r, twice_exp), scale});
}

/// x P(x^2) / Q(x^2): one division and no exp, since every GELU pays for this. The fit has passed 1
/// by the clamp, so that large arguments give exactly 1.
Value erf(Builder& b, Value x) {
  static constexpr std::array p{1.12837911,    0.189667821,   0.0526682138,
                                0.00373838935, 0.00028506323, 2.06646655e-06};
  static constexpr std::array q{1.0,          0.501421571,   0.113819368,
                                0.0149143627, 0.00115738669, 3.82700055e-05};
  x = clamp(b, x, -4.3, 4.3);
  const Value square = b.apply(Op::Mul, {x, x});
  const Value above = b.apply(Op::Mul, {x, paired_polynomial(b, square, p)});
  return clamp(b, b.apply(Op::Div, {above, paired_polynomial(b, square, q)}), -1, 1);
}

/// x P(x^2) near 0, and 1 - 2 / (e^2|x| + 1) elsewhere. That form is right to the last place near
/// 1, where models go on to compute 1 + tanh(x).
Value tanh(Builder& b, const Value& x) {
  static constexpr std::array p{1.0,           -0.333333403, 0.133332253,
                                -0.0538965836, 0.0211601965, -0.00628734054};
  const Value one = b.constant_like(x, 1);
  const Value size = b.apply(Op::Abs, {x});
  const Value near = b.apply(Op::Mul, {x, polynomial(b, b.apply(Op::Mul, {x, x}), p)});
  const Value below = b.apply(Op::Add, {exp(b, b.apply(Op::Add, {size, size})), one});
  const Value far = b.apply(Op::Sub, {one, b.apply(Op::Div, {b.constant_like(x, 2), below})});
  const Value negative = b.apply(Op::Less, {x, b.constant_like(x, 0)});
  const Value signed_far = b.apply(Op::Select, {negative, b.apply(Op::Neg, {far}), far});
  return b.apply(Op::Select,
                 {b.apply(Op::Less, {size, b.constant_like(x, 0.625)}), near, signed_far});
}

}  // namespace

Value apply_math(Builder& b, Op op, const std::vector<Value>& args) {
  if (args[0].type.element == DType::F32) {
    if (op == Op::Exp) return exp(b, args[0]);
    if (op == Op::Erf) return erf(b, args[0]);
    if (op == Op::Tanh) return tanh(b, args[0]);
  }
  return b.apply(op, args);
}

}  // namespace trivet
