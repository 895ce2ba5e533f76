// Single elements, and the operations on them. `compute` defines what each operation means; the
// back ends are tested against it.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "support/dtype.h"

namespace trivet {

/// Integer arithmetic wraps. `Div` and `Rem` round toward zero, and give 0 for an integer divisor
/// of 0, which a model refuses before it gets here. `Min` and `Max` pass on a NaN. `Round` rounds
/// halves to even. `ShiftRight` keeps the sign, and a shift by a negative amount, or by the width
/// or more, moves all the bits out.
enum class Op : uint8_t {
  Neg,
  Abs,
  Sqrt,
  Exp,
  Log,
  Erf,
  Tanh,
  Sin,
  Cos,
  Atan,
  Floor,
  Ceil,
  Round,
  Not,
  Add,
  Sub,
  Mul,
  Div,
  Rem,
  Pow,
  Min,
  Max,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Equal,
  Less,
  LessEqual,
  Select,
};

inline constexpr int op_count = static_cast<int>(Op::Select) + 1;

std::string to_text(Op op);
int arity(Op op);

/// Whether `op` is defined on operands of `type`. For `Select`, that is the type of its choices.
/// No other is defined on 16-bit floats.
bool accepts(Op op, DType type);
DType result_type(Op op, DType operand);

/// Whether `op` takes many instructions, so that it should not be computed twice.
bool is_costly(Op op);

struct Scalar {
  DType dtype = DType::F32;
  int64_t integer = 0;  ///< An integer or a bool; the bits of a uint64, or of a NaN that was read.
  double real = 0;      ///< The value of a float.
};

/// A float becomes an integer by rounding toward zero; it saturates, and NaN becomes 0.
Scalar convert(const Scalar& value, DType type);

/// The value of `type` that has the same bits. The two types are equally wide.
Scalar reinterpret(const Scalar& value, DType type);

Scalar make_scalar(DType type, double value);
Scalar make_integer(DType type, int64_t value);

Scalar compute(Op op, std::span<const Scalar> operands);

/// What a reduction by `op` gives for no elements.
Scalar identity(Op op, DType type);

Scalar read_element(const Tensor& tensor, int64_t position);
void write_element(const Tensor& tensor, int64_t position, const Scalar& value);

/// The shortest text that reads back as the same value.
std::string to_text(const Scalar& value);

}  // namespace trivet
