// The coefficients are minimax fits of the relative error, rounded to float32.
#include "backend/math.h"

#include <array>
#include <limits>
#include <numbers>
#include <ranges>

namespace trivet {
namespace {

using loop::Builder;
using loop::Value;

constexpr double infinity = std::numeric_limits<double>::infinity();

constexpr double reducible = 0x1p24;

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr double ln2_high = 0.693359375;
constexpr double ln2_low = std::numbers::ln2 - ln2_high;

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

/// e^x as 2^(n-1) * 2e^r, with n the integer nearest to x / ln 2. Taking n - 1 lets n reach 128.
struct SplitExp {
  Value fraction;  ///< 2e^r
  Value scale;     ///< The bits of 2^(n-1), which are 0 for an n of -126, and negative below it.
};

/// `twice_exp` is the polynomial for 2e^r, and the parts of `ln2` are taken off x one after
/// another.
SplitExp split_exp(Builder& b, Value x, double lowest, std::span<const double> twice_exp,
                   std::span<const double> ln2) {
  x = clamp(b, x, lowest, 88.75);
  // Adding 1.5 * 2^23 rounds to an integer, and leaves n + 126 in the low bits.
  const Value rounder = b.constant_like(x, 0x1.8p23 + 126);
  const Value shifted = b.mul_add(x, b.constant_like(x, std::numbers::log2e), rounder);
  const Value n = b.apply(Op::Sub, {shifted, rounder});
  Value r = x;
  for (const double part : ln2) r = b.mul_add(n, b.constant_like(x, -part), r);
  const Value bits = b.bitcast(shifted, DType::I32);
  return {polynomial(b, r, twice_exp), b.apply(Op::Mul, {bits, b.constant_like(bits, 0x1p23)})};
}

Value times_scale(Builder& b, const Value& x, const Value& bits) {
  return b.apply(Op::Mul, {x, b.bitcast(bits, DType::F32)});
}

SplitExp split_exp_exactly(Builder& b, const Value& x, double lowest) {
  static constexpr std::array p{2.0,          2.0,          1.0,          0.333331556,
                                0.0833337084, 0.0167262815, 0.00278025702};
  return split_exp(b, x, lowest, p, std::array{ln2_high, ln2_low});
}

/// What of the scale lies below the least normal number is a second factor. At the lower clamp that
/// is 0, so that a masked score does not underflow, which can be slow.
Value exp(Builder& b, const Value& x) {
  const auto [fraction, scale] = split_exp_exactly(b, x, -252 * std::numbers::ln2);
  const Value normal = b.apply(Op::Max, {scale, b.constant_like(scale, 0x1p23)});
  const Value one = b.constant_like(scale, 127 * 0x1p23);
  const Value rest = b.apply(Op::Add, {b.apply(Op::Sub, {scale, normal}), one});
  return times_scale(b, times_scale(b, fraction, rest), normal);
}

/// Within 1e-5. A degree less would be just over 1e-4, unless e^0 were no longer 1.
Value fast_exp(Builder& b, const Value& x) {
  static constexpr std::array p{2.0, 1.9999336, 1.00006044, 0.335751206, 0.0830267072};
  const auto [fraction, scale] = split_exp(b, x, -87.5, p, std::array{std::numbers::ln2});
  return times_scale(b, fraction, scale);
}

/// n ln 2 + ln(1 + f), where x = 2^n (1 + f), and 1 + f lies between sqrt(1/2) and sqrt(2).
Value log(Builder& b, const Value& x) {
  static constexpr std::array p{-0.499999881, 0.333333254,  -0.250015855,
                                0.200019836,  -0.166090608, 0.141816571,
                                -0.132429704, 0.129053727,  -0.0762293041};
  const auto where = [&](Op test, double bound, const Value& then, const Value& otherwise) {
    return b.apply(Op::Select, {b.apply(test, {x, b.constant_like(x, bound)}), then, otherwise});
  };
  const auto if_denormal = [&](double then, double otherwise) {
    return where(Op::Less, 0x1p-126, b.constant_like(x, then), b.constant_like(x, otherwise));
  };
  const Value bits = b.bitcast(b.apply(Op::Mul, {x, if_denormal(0x1p23, 1)}), DType::I32);
  const Value lowest = b.bitcast(b.constant_like(x, std::numbers::sqrt2 / 2), DType::I32);
  const Value width = b.constant_like(bits, 23);
  const Value exponent = b.apply(Op::ShiftRight, {b.apply(Op::Sub, {bits, lowest}), width});
  const Value scaled = b.apply(Op::Sub, {bits, b.apply(Op::ShiftLeft, {exponent, width})});
  const Value f = b.apply(Op::Sub, {b.bitcast(scaled, DType::F32), b.constant_like(x, 1)});
  const Value n = b.apply(Op::Sub, {b.convert(exponent, DType::F32), if_denormal(23, 0)});
  const Value small = b.mul_add(b.apply(Op::Mul, {f, f}), polynomial(b, f, p),
                                b.apply(Op::Mul, {n, b.constant_like(x, ln2_low)}));
  const Value sum = b.mul_add(n, b.constant_like(x, ln2_high), b.apply(Op::Add, {f, small}));
  const Value nan = b.constant_like(x, std::numeric_limits<double>::quiet_NaN());
  const Value not_positive = where(Op::Equal, 0, b.constant_like(x, -infinity), nan);
  return where(Op::LessEqual, 0, not_positive, where(Op::Less, infinity, sum, x));
}

/// (-1)^n sin r, where x + phase pi = n pi + r. It is all in float64, since nearly all of x can
/// cancel. That is enough for arguments up to `reducible`.
Value shifted_sine(Builder& b, const Value& narrow, double phase) {
  static constexpr std::array p{1.0, -0.166666597, 0.00833306462, -0.000198094742, 2.60548131e-06};
  // pi in two parts. The first has 27 bits, so its product with n - phase is exact.
  constexpr double pi_high = 0x1.921fb54p1;
  constexpr double pi_low = 0x1.10b4611a62633p-29;
  const Value x = b.convert(narrow, DType::F64);
  const Value offset = b.constant_like(x, phase);
  // Adding 1.5 * 2^52 rounds to an integer, and leaves it in the low bits.
  const Value rounder = b.constant_like(x, 0x1.8p52);
  const Value shifted =
      b.apply(Op::Add, {b.mul_add(x, b.constant_like(x, std::numbers::inv_pi), offset), rounder});
  const Value turns = b.apply(Op::Sub, {b.apply(Op::Sub, {shifted, rounder}), offset});
  const Value r = b.mul_add(turns, b.constant_like(x, -pi_low),
                            b.mul_add(turns, b.constant_like(x, -pi_high), x));
  const Value sine = b.apply(Op::Mul, {r, polynomial(b, b.apply(Op::Mul, {r, r}), p)});
  const Value n = b.bitcast(shifted, DType::U64);
  const Value sign = b.apply(Op::ShiftLeft, {n, b.constant_like(n, 63)});
  const Value bits = b.apply(Op::Xor, {b.bitcast(sine, DType::U64), sign});
  return b.convert(b.bitcast(bits, DType::F64), DType::F32);
}

/// The rare argument that is not reducible takes a branch to the float64 function.
Value sin_or_cos(Builder& b, Op op, const Value& x) {
  const Value result = b.variable(shifted_sine(b, x, op == Op::Cos ? 0.5 : 0));
  const Value huge = b.apply(Op::Less, {b.constant_like(x, reducible), b.apply(Op::Abs, {x})});
  b.when(b.fold_lanes(Op::Or, huge), [&] {
    // Reading the argument back keeps the calls inside this branch.
    const Value exact = b.apply(op, {b.convert(b.get(b.variable(x)), DType::F64)});
    b.set(result, b.apply(Op::Select, {huge, b.convert(exact, DType::F32), b.get(result)}));
  });
  return b.get(result);
}

/// t + t^3 P(t^2) with t = |x| up to 1. Beyond, it is pi / 2 less that of t = 1 / |x|.
Value atan(Builder& b, const Value& x) {
  static constexpr std::array p{-0.333331525,  0.199937731,  -0.142110541,  0.106659979,
                                -0.0755220056, 0.0432116948, -0.0163678247, 0.00292066648};
  const Value one = b.constant_like(x, 1);
  const Value size = b.apply(Op::Abs, {x});
  const Value is_far = b.apply(Op::Less, {one, size});
  const Value t = b.apply(Op::Select, {is_far, b.apply(Op::Div, {one, size}), size});
  const Value square = b.apply(Op::Mul, {t, t});
  const Value near = b.mul_add(t, b.apply(Op::Mul, {square, polynomial(b, square, p)}), t);
  const Value far = b.apply(Op::Sub, {b.constant_like(x, std::numbers::pi / 2), near});
  const Value angle = b.bitcast(b.apply(Op::Select, {is_far, far, near}), DType::U32);
  const Value sign = b.apply(Op::And, {b.bitcast(x, DType::U32), b.constant_like(angle, 0x1p31)});
  return b.bitcast(b.apply(Op::Or, {angle, sign}), DType::F32);
}

/// x P(x^2) / Q(x^2), for an odd function that levels off at 1. Beyond `limit` the ratio is held,
/// so that x carries the result on to exactly 1, where it is clamped.
Value levelling_ratio(KernelBuilder& b, const Value& x, double limit, std::span<const double> p,
                      std::span<const double> q, decltype(polynomial) evaluate) {
  const Value square =
      b.apply(Op::Min, {b.apply(Op::Mul, {x, x}), b.constant_like(x, limit * limit)});
  const Value numerator = evaluate(b, square, p);
  if (b.times_ratio != nullptr)
    return clamp(b, b.times_ratio(b, x, numerator, evaluate(b, square, q)), -1, 1);
  const Value above = b.apply(Op::Mul, {x, numerator});
  return clamp(b, b.apply(Op::Div, {above, evaluate(b, square, q)}), -1, 1);
}

/// One division and no exp, since every GELU pays for this.
Value erf(KernelBuilder& b, const Value& x) {
  static constexpr std::array p{1.12837911,    0.189667821,   0.0526682138,
                                0.00373838935, 0.00028506323, 2.06646655e-06};
  static constexpr std::array q{1.0,          0.501421571,   0.113819368,
                                0.0149143627, 0.00115738669, 3.82700055e-05};
  return levelling_ratio(b, x, 4.3, p, q, paired_polynomial);
}

/// Within 5e-5.
Value fast_erf(KernelBuilder& b, const Value& x) {
  static constexpr std::array p{1.12833226, 0.179965273, 0.0296060927};
  static constexpr std::array q{1.0, 0.492151201, 0.092032887, 0.00350813172};
  return levelling_ratio(b, x, 2.9, p, q, polynomial);
}

/// Within 8e-5.
Value fast_tanh(KernelBuilder& b, const Value& x) {
  static constexpr std::array p{0.999928296, 0.10147924, 0.000642219791};
  static constexpr std::array q{1.0, 0.43439275, 0.0125349583};
  return levelling_ratio(b, x, 5.3, p, q, polynomial);
}

/// x P(x^2) near 0, and 1 - 2 / (e^2|x| + 1) elsewhere. That form is right to the last place near
/// 1, where models go on to compute 1 + tanh(x).
Value tanh(Builder& b, const Value& x) {
  static constexpr std::array p{1.0,           -0.333333403, 0.133332253,
                                -0.0538965836, 0.0211601965, -0.00628734054};
  const Value one = b.constant_like(x, 1);
  const Value size = b.apply(Op::Abs, {x});
  const Value near = b.apply(Op::Mul, {x, polynomial(b, b.apply(Op::Mul, {x, x}), p)});
  const auto [fraction, scale] = split_exp_exactly(b, b.apply(Op::Add, {size, size}), 0);
  const Value below = b.apply(Op::Add, {times_scale(b, fraction, scale), one});
  const Value far = b.apply(Op::Sub, {one, b.apply(Op::Div, {b.constant_like(x, 2), below})});
  const Value negative = b.apply(Op::Less, {x, b.constant_like(x, 0)});
  const Value signed_far = b.apply(Op::Select, {negative, b.apply(Op::Neg, {far}), far});
  return b.apply(Op::Select,
                 {b.apply(Op::Less, {size, b.constant_like(x, 0.625)}), near, signed_far});
}

}  // namespace

loop::Value apply_math(KernelBuilder& b, Op op, const std::vector<loop::Value>& args) {
  if (args[0].type.element == DType::F32) {
    if (op == Op::Exp) return b.numerics().fast_math ? fast_exp(b, args[0]) : exp(b, args[0]);
    if (op == Op::Log) return log(b, args[0]);
    if (op == Op::Sin || op == Op::Cos) return sin_or_cos(b, op, args[0]);
    if (op == Op::Atan) return atan(b, args[0]);
    if (op == Op::Erf) return b.numerics().fast_math ? fast_erf(b, args[0]) : erf(b, args[0]);
    if (op == Op::Tanh) return b.numerics().fast_math ? fast_tanh(b, args[0]) : tanh(b, args[0]);
  }
  return b.apply(op, args);
}

}  // namespace trivet
