#include "ir/expr/scalar.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace trivet {
namespace {

enum Domain : uint8_t {
  Bools = 1,
  Integers = 2,
  Floats = 4,
  Halves = 8,
  Numbers = Integers | Floats,
  Ordered = Bools | Numbers,
};

struct Facts {
  std::string_view name;
  int arity;
  int domain;
};

constexpr std::array<Facts, op_count> facts{{
    {"neg", 1, Numbers},
    {"abs", 1, Numbers},
    {"sqrt", 1, Floats},
    {"exp", 1, Floats},
    {"log", 1, Floats},
    {"erf", 1, Floats},
    {"tanh", 1, Floats},
    {"sin", 1, Floats},
    {"cos", 1, Floats},
    {"atan", 1, Floats},
    {"floor", 1, Floats},
    {"ceil", 1, Floats},
    {"round", 1, Floats},
    {"not", 1, Bools | Integers},
    {"add", 2, Numbers},
    {"sub", 2, Numbers},
    {"mul", 2, Numbers},
    {"div", 2, Numbers},
    {"rem", 2, Numbers},
    {"pow", 2, Floats},
    {"min", 2, Ordered},
    {"max", 2, Ordered},
    {"and", 2, Bools | Integers},
    {"or", 2, Bools | Integers},
    {"xor", 2, Bools | Integers},
    {"shift_left", 2, Integers},
    {"shift_right", 2, Integers},
    {"equal", 2, Ordered},
    {"less", 2, Numbers},
    {"less_equal", 2, Numbers},
    {"select", 3, Ordered | Halves},
}};

const Facts& facts_of(Op op) { return facts.at(static_cast<size_t>(op)); }

template <class T>
Scalar wrap(DType type, T value) {
  if constexpr (std::is_integral_v<T>) {
    return {type, static_cast<int64_t>(value), 0};
  } else {
    return {type, 0, static_cast<ComputeType<T>>(value)};
  }
}

/// An integer as a `T`, rounded only once.
template <class T>
T from_integer(auto value) {
  if constexpr (HalfFloat<T>) {
    // Where a double cannot hold the low bits, one that it does hold stands for them all.
    constexpr decltype(value) low = 0x7FF;
    if (std::abs(static_cast<double>(value)) >= 0x1p53)
      value = (value | ((value & low) + low)) & ~low;
    return T(static_cast<double>(value));
  } else {
    return static_cast<T>(value);
  }
}

template <class T>
T saturate(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return value <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<T>(value);
}

/// Computing in double and rounding once gives float32's own result for the basic operations.
double compute_real(Op op, double a, double b) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::fabs(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Erf: return std::erf(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Atan: return std::atan(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Rem: return std::fmod(a, b);
    case Op::Pow: return std::pow(a, b);
    case Op::Min: return b < a || std::isnan(b) ? b : a;
    case Op::Max: return b > a || std::isnan(b) ? b : a;
    case Op::Equal: return a == b ? 1 : 0;
    case Op::Less: return a < b ? 1 : 0;
    case Op::LessEqual: return a <= b ? 1 : 0;
    default: bug("not an operation on floats");
  }
}

/// In 128 bits nothing overflows but a product, whose low half is all that is kept.
__int128 compute_integer(Op op, __int128 a, __int128 b) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return a < 0 ? -a : a;
    case Op::Not: return ~a;
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    case Op::Div: return b == 0 ? 0 : a / b;
    case Op::Rem: return b == 0 ? 0 : a % b;
    case Op::Min: return b < a ? b : a;
    case Op::Max: return b > a ? b : a;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::ShiftLeft: return b < 0 || b >= 64 ? 0 : static_cast<uint64_t>(a) << b;
    case Op::ShiftRight: return a >> (b < 0 || b >= 64 ? 64 : b);
    case Op::Equal: return a == b ? 1 : 0;
    case Op::Less: return a < b ? 1 : 0;
    case Op::LessEqual: return a <= b ? 1 : 0;
    default: bug("not an operation on integers");
  }
}

__int128 upcast(const Scalar& value) {
  return value.dtype == DType::U64 ? __int128{static_cast<uint64_t>(value.integer)} : value.integer;
}

}  // namespace

std::string to_text(Op op) { return std::string(facts_of(op).name); }
int arity(Op op) { return facts_of(op).arity; }

bool accepts(Op op, DType type) {
  if (is_half(type)) return (facts_of(op).domain & Halves) != 0;
  const int domain = type == DType::Bool ? Bools : (is_float(type) ? Floats : Integers);
  return (facts_of(op).domain & domain) != 0;
}

DType result_type(Op op, DType operand) {
  return op == Op::Equal || op == Op::Less || op == Op::LessEqual ? DType::Bool : operand;
}

bool is_costly(Op op) {
  return op == Op::Sqrt || op == Op::Exp || op == Op::Log || op == Op::Erf || op == Op::Tanh ||
         op == Op::Sin || op == Op::Cos || op == Op::Atan || op == Op::Div || op == Op::Rem ||
         op == Op::Pow;
}

Scalar convert(const Scalar& value, DType type) {
  if (value.dtype == type && std::isnan(value.real)) return value;
  return dispatch(type, [&]<class T>(T) {
    if (value.dtype == DType::U64) {
      return wrap(type, from_integer<T>(static_cast<uint64_t>(value.integer)));
    }
    if (!is_float(value.dtype)) return wrap(type, from_integer<T>(value.integer));
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return wrap(type, saturate<T>(value.real));
    } else {
      return wrap(type, static_cast<T>(value.real));
    }
  });
}

Scalar reinterpret(const Scalar& value, DType type) {
  uint64_t bits = 0;
  write_element({value.dtype, {}, &bits, nullptr}, 0, value);
  return read_element({type, {}, &bits, nullptr}, 0);
}

Scalar make_scalar(DType type, double value) { return convert({DType::F64, 0, value}, type); }
Scalar make_integer(DType type, int64_t value) { return convert({DType::I64, value, 0}, type); }

Scalar compute(Op op, std::span<const Scalar> operands) {
  const Scalar& a = operands.front();
  const Scalar& b = operands.back();
  if (op == Op::Select) return a.integer != 0 ? operands[1] : b;
  if (op == Op::Not && a.dtype == DType::Bool) return {a.dtype, 1 - a.integer, 0};
  const DType type = result_type(op, a.dtype);
  if (is_float(a.dtype)) return make_scalar(type, compute_real(op, a.real, b.real));
  return make_integer(type, static_cast<int64_t>(compute_integer(op, upcast(a), upcast(b))));
}

Scalar identity(Op op, DType type) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (op == Op::Min) return make_scalar(type, infinity);
  if (op == Op::Max) return make_scalar(type, type == DType::Bool ? 0 : -infinity);
  return make_scalar(type, op == Op::Mul ? 1 : 0);
}

Scalar read_element(const Tensor& tensor, int64_t position) {
  const DType type = tensor.dtype();
  const std::byte* at = static_cast<const std::byte*>(tensor.data()) + position * size_of(type);
  if (type == DType::Bool) return {type, *at != std::byte{0} ? 1 : 0, 0};
  return dispatch(type, [&](auto value) {
    // A tensor in a mapped file may be misaligned.
    std::memcpy(static_cast<void*>(&value), at, sizeof value);
    Scalar scalar = wrap(type, value);
    // Widening makes a signalling NaN quiet, which a bitcast would show.
    if (std::isnan(scalar.real)) std::memcpy(&scalar.integer, at, sizeof value);
    return scalar;
  });
}

void write_element(const Tensor& tensor, int64_t position, const Scalar& value) {
  if (std::isnan(value.real) && value.integer != 0 && value.dtype == tensor.dtype()) {
    const size_t bytes = size_of(value.dtype);
    std::memcpy(static_cast<std::byte*>(tensor.data()) + position * bytes, &value.integer, bytes);
    return;
  }
  dispatch(tensor.dtype(), [&]<class T>(T) {
    const T element =
        std::is_integral_v<T> ? from_integer<T>(value.integer) : static_cast<T>(value.real);
    std::memcpy(static_cast<T*>(tensor.data()) + position, &element, sizeof element);
  });
}

std::string to_text(const Scalar& value) {
  if (compute_type(value.dtype) == DType::F32)
    return fmt::format("{}", static_cast<float>(value.real));
  if (value.dtype == DType::F64) return fmt::format("{}", value.real);
  if (value.dtype == DType::U64) return std::to_string(static_cast<uint64_t>(value.integer));
  return std::to_string(value.integer);
}

}  // namespace trivet
