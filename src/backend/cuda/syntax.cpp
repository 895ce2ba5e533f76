#include "backend/cuda/syntax.h"

#include <cmath>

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

/// C++'s operator for `op`, or null if there is none that means the same.
const char* symbol_of(Op op, DType type, bool safe) {
  const bool logical = type == DType::Bool;
  const bool plain = safe || is_float(type);
  switch (op) {
    case Op::Not: return logical ? "!" : "~";
    case Op::And: return logical ? "&&" : "&";
    case Op::Or: return logical ? "||" : "|";
    case Op::Xor: return logical ? "!=" : "^";
    case Op::Equal: return "==";
    case Op::Less: return "<";
    case Op::LessEqual: return "<=";
    case Op::Add: return plain ? "+" : nullptr;
    case Op::Neg:
    case Op::Sub: return plain ? "-" : nullptr;
    case Op::Mul: return plain ? "*" : nullptr;
    case Op::Div: return plain ? "/" : nullptr;
    case Op::Rem: return safe ? "%" : nullptr;
    default: return nullptr;
  }
}

std::string cast(DType type, const std::string& x) { return fmt::format("{}({})", type, bare(x)); }

}  // namespace

std::string type_name(const loop::Type& type) {
  const bool is_flag = type.element == DType::Bool && (type.pointer || type.lanes > 1);
  const std::string lane = (is_flag ? "flag" : to_text(type.element)) + (type.pointer ? "*" : "");
  return type.lanes == 1 ? lane : fmt::format("Vec<{}, {}>", lane, type.lanes);
}

std::string literal(const Scalar& value) {
  if (value.dtype == DType::Bool) return value.integer != 0 ? "true" : "false";
  if (is_half(value.dtype))
    return fmt::format("{}{{{:#x}}}", value.dtype, reinterpret(value, DType::U16).integer);
  if (is_float(value.dtype)) return float_literal(value);
  const bool small = value.integer >= -INT32_MAX && value.integer <= INT32_MAX;
  if (!small) return fmt::format("{}({:#x}ULL)", value.dtype, static_cast<uint64_t>(value.integer));
  if (value.dtype == DType::I32) return to_text(value);
  if (value.dtype == DType::U32) return to_text(value) + "U";
  return cast(value.dtype, std::to_string(value.integer));
}

std::string operation(Op op, DType type, std::span<const std::string> args, bool safe) {
  if (op == Op::Select) return fmt::format("({} ? {} : {})", args[0], args[1], args[2]);
  const char* symbol = symbol_of(op, type, safe);
  if (symbol == nullptr) {
    return args.size() == 1 ? fmt::format("{}({})", op, bare(args[0]))
                            : fmt::format("{}({}, {})", op, bare(args[0]), bare(args[1]));
  }
  const std::string text = args.size() == 1 ? fmt::format("({}({}))", symbol, bare(args[0]))
                                            : fmt::format("({} {} {})", args[0], symbol, args[1]);
  const bool is_promoted = is_integer(result_type(op, type)) && size_of(type) < sizeof(int);
  return is_promoted ? cast(type, text) : text;
}

std::string conversion(const std::string& x, DType from, DType to) {
  if (from == to) return x;
  if (is_half(from)) return conversion(fmt::format("widen({})", bare(x)), DType::F32, to);
  if (is_half(to))
    return fmt::format(fmt::runtime(from == DType::F32 ? "to_{}({})" : "to_{}(round_to_odd({}))"),
                       to, bare(x));
  if (is_float(from) && is_integer(to)) return fmt::format("saturate<{}>({})", to, bare(x));
  return cast(to, x);
}

std::string bare(const std::string& expression) {
  return expression.starts_with('(') ? expression.substr(1, expression.size() - 2) : expression;
}

}  // namespace trivet::cuda
