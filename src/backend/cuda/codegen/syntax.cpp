#include "backend/cuda/codegen/syntax.h"

#include <cmath>
#include <optional>

namespace trivet::cuda {
namespace {

std::string float_literal(const Scalar& value) {
  const bool narrow = value.dtype == DType::F32;
  if (!std::isfinite(value.real)) {
    const Scalar bits = reinterpret(value, narrow ? DType::U32 : DType::U64);
    return fmt::format("bit_cast<{}>({:#x}{})", value.dtype, static_cast<uint64_t>(bits.integer),
                       narrow ? "U" : "ULL");
  }
  std::string text = to_text(value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return narrow ? text + "f" : text;
}

struct Operator {
  std::string_view symbol;
  Rank rank;
};

/// C++'s operator for `op`, if it has one that means the same.
std::optional<Operator> operator_for(Op op, DType type, bool safe) {
  const bool logical = type == DType::Bool;
  const auto where = [](bool holds, Operator it) {
    return holds ? std::optional(it) : std::nullopt;
  };
  const bool plain = safe || is_float(type);
  switch (op) {
    case Op::Not: return Operator{logical ? "!" : "~", Rank::Prefix};
    case Op::And: return logical ? Operator{"&&", Rank::And} : Operator{"&", Rank::Bits};
    case Op::Or: return logical ? Operator{"||", Rank::Or} : Operator{"|", Rank::Bits};
    case Op::Xor: return logical ? Operator{"!=", Rank::Comparison} : Operator{"^", Rank::Bits};
    case Op::Equal: return Operator{"==", Rank::Comparison};
    case Op::Less: return Operator{"<", Rank::Comparison};
    case Op::LessEqual: return Operator{"<=", Rank::Comparison};
    case Op::Neg: return where(plain, {"-", Rank::Prefix});
    case Op::Add: return where(plain, {"+", Rank::Sum});
    case Op::Sub: return where(plain, {"-", Rank::Sum});
    case Op::Mul: return where(plain, {"*", Rank::Product});
    case Op::Div: return where(plain, {"/", Rank::Product});
    case Op::Rem: return where(safe, {"%", Rank::Product});
    default: return std::nullopt;
  }
}

Rank above(Rank rank) { return static_cast<Rank>(static_cast<int>(rank) + 1); }

Expression with_operator(const Operator& op, std::span<const Expression> args) {
  if (args.size() == 1) return {fmt::format("{}{}", op.symbol, args[0].as(Rank::Atom)), op.rank};
  // Few readers know how these two rank, and the three operators on bits do not rank alike.
  const bool chains = op.rank != Rank::Bits && op.rank != Rank::Comparison;
  const Rank right = op.rank == Rank::Bits ? Rank::Prefix : above(op.rank);
  return {
      fmt::format("{} {} {}", args[0].as(chains ? op.rank : right), op.symbol, args[1].as(right)),
      op.rank};
}

Expression cast(DType type, const Expression& x) { return {fmt::format("{}({})", type, x)}; }

Expression signed_number(const std::string& text) {
  return {text, text.starts_with('-') ? Rank::Prefix : Rank::Atom};
}

}  // namespace

std::string type_name(const loop::Type& type) {
  const bool is_flag = type.element == DType::Bool && (type.pointer || type.lanes > 1);
  const std::string lane = (is_flag ? "flag" : to_text(type.element)) + (type.pointer ? "*" : "");
  return type.lanes == 1 ? lane : fmt::format("Vec<{}, {}>", lane, type.lanes);
}

Expression literal(const Scalar& value) {
  if (value.dtype == DType::Bool) return {value.integer != 0 ? "true" : "false"};
  if (is_half(value.dtype))
    return {fmt::format("{}{{{:#x}}}", value.dtype, reinterpret(value, DType::U16).integer)};
  if (is_float(value.dtype)) return signed_number(float_literal(value));
  const bool small = value.integer >= -INT32_MAX && value.integer <= INT32_MAX;
  if (!small)
    return {fmt::format("{}({:#x}ULL)", value.dtype, static_cast<uint64_t>(value.integer))};
  if (value.dtype == DType::I32) return signed_number(to_text(value));
  if (value.dtype == DType::U32) return {to_text(value) + "U"};
  return cast(value.dtype, {std::to_string(value.integer)});
}

Expression operation(Op op, DType type, std::span<const Expression> args, bool safe) {
  if (op == Op::Select) {
    const auto arg = [&](size_t i) { return args[i].as(above(Rank::Choice)); };
    return {fmt::format("{} ? {} : {}", arg(0), arg(1), arg(2)), Rank::Choice};
  }
  const std::optional<Operator> found = operator_for(op, type, safe);
  if (!found) return {fmt::format("{}({})", op, fmt::join(args, ", "))};
  const bool is_promoted = is_integer(result_type(op, type)) && size_of(type) < sizeof(int);
  return is_promoted ? cast(type, with_operator(*found, args)) : with_operator(*found, args);
}

Expression conversion(const Expression& x, DType from, DType to) {
  if (from == to) return x;
  if (is_half(from)) return conversion({fmt::format("upcast({})", x)}, DType::F32, to);
  if (is_half(to) && from == DType::F32) return {fmt::format("to_{}({})", to, x)};
  if (is_half(to)) return {fmt::format("to_{}(round_to_odd({}))", to, x)};
  if (is_float(from) && is_integer(to)) return {fmt::format("saturate<{}>({})", to, x)};
  return cast(to, x);
}

}  // namespace trivet::cuda
