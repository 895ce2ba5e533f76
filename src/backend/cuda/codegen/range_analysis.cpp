#include "backend/cuda/codegen/range_analysis.h"

#include <bit>

#include "backend/cuda/codegen/intrinsics.h"

namespace trivet::cuda {
namespace {

using loop::Opcode;
using loop::Stmt;

/// No access needs more.
constexpr int most_zero_bits = 16;

int zero_bits(int64_t value) {
  return std::min(std::countr_zero(static_cast<uint64_t>(value)), most_zero_bits);
}

Bounds exactly(int64_t value) { return {{value, value}, zero_bits(value)}; }

Bounds bounds_of_dim(const Dim& size) {
  int64_t scales = size.offset();
  for (const Term& term : size.terms()) scales |= term.scale;
  return {size.range(), zero_bits(scales)};
}

Bounds either(const Bounds& a, const Bounds& b) {
  return {{std::min(a.range.min, b.range.min), std::max(a.range.max, b.range.max)},
          std::min(a.zero_bits, b.zero_bits)};
}

Bounds times(const Bounds& a, const Bounds& b) {
  return {a.range * b.range, std::min(a.zero_bits + b.zero_bits, most_zero_bits)};
}

/// A divisor of 0 gives 0.
Bounds quotient(const Bounds& a, const Bounds& b) {
  if (a.range.min < 0 || b.range.min < 0) return {};
  const bool is_shift = b.range.min == b.range.max && b.range.min == int64_t{1} << b.zero_bits;
  return {{0, (a.range / b.range).max}, is_shift ? std::max(a.zero_bits - b.zero_bits, 0) : 0};
}

Bounds of_operation(Op op, DType type, const Bounds& a, const Bounds& b) {
  const int common = std::min(a.zero_bits, b.zero_bits);
  const auto [least, most] = std::minmax(a.range.max, b.range.max);
  const bool natural = a.range.min >= 0 && b.range.min >= 0;
  const bool by_constant = b.range.min == b.range.max && b.range.min >= 0 && b.range.min < 62;
  if (type == DType::U64 && !natural)
    return op == Op::Rem && b.range.min >= 0 ? Bounds{{0, b.range.max}, common} : Bounds{};
  switch (op) {
    case Op::Add: return {a.range + b.range, common};
    case Op::Sub: return {a.range + b.range * Range{-1, -1}, common};
    case Op::Mul: return times(a, b);
    case Op::Div: return quotient(a, b);
    case Op::Rem:
      if (!natural) return {unbounded, common};
      return {{0, std::min(a.range.max, std::max<int64_t>(b.range.max - 1, 0))}, common};
    case Op::Min: return {{std::min(a.range.min, b.range.min), least}, common};
    case Op::Max: return {{std::max(a.range.min, b.range.min), most}, common};
    case Op::And:
      return {natural ? Range{0, least} : unbounded, std::max(a.zero_bits, b.zero_bits)};
    case Op::Or:
    case Op::Xor: return {natural ? Range{0, (a.range + b.range).max} : unbounded, common};
    case Op::ShiftLeft:
      return by_constant ? times(a, exactly(int64_t{1} << b.range.min)) : Bounds{};
    case Op::ShiftRight:
      return by_constant ? quotient(a, exactly(int64_t{1} << b.range.min)) : Bounds{};
    default: return {};
  }
}

class Finder {
 public:
  explicit Finder(const loop::Kernel& kernel) : bounds(kernel.value_count), kernel_(kernel) {
    visit(kernel.body);
  }

  std::vector<Bounds> bounds;

 private:
  void visit(const loop::Block& block) {
    for (const Stmt& stmt : block) {
      const loop::Type& type = stmt.result.type;
      if (stmt.result && type.pointer) {
        bounds[stmt.result.id].zero_bits = alignment_bits(stmt);
      } else if (stmt.result && (type.element == DType::I64 || type.element == DType::U64)) {
        Bounds& found = bounds[stmt.result.id] = of_integer(stmt);
        // What may overflow may wrap to anything.
        if (!found.is_bounded() || (type.element == DType::U64 && found.range.min < 0))
          found.range = unbounded;
      }
      visit(stmt.body);
      visit(stmt.otherwise);
    }
  }

  const Bounds& arg(const Stmt& stmt, size_t i) const { return bounds[stmt.args[i].id]; }

  int alignment_bits(const Stmt& stmt) const {
    const int element = zero_bits(loop::Type{stmt.result.type.element}.bytes());
    switch (stmt.opcode) {
      case Opcode::Buffer:
      case Opcode::Scratch:
      case Opcode::Shared: return zero_bits(widest_access);
      case Opcode::Bitcast: return arg(stmt, 0).zero_bits;
      case Opcode::Offset:
        return std::min(arg(stmt, 0).zero_bits, arg(stmt, 1).zero_bits + element);
      default: return element;
    }
  }

  Bounds of_integer(const Stmt& stmt) const {
    switch (stmt.opcode) {
      case Opcode::Size: return bounds_of_dim(kernel_.sizes[stmt.number]);
      case Opcode::FirstTask:
        return {{0, std::clamp<int64_t>(kernel_.tasks.range().max, 1, INT32_MAX) - 1}};
      case Opcode::Thread: return {{0, kernel_.threads - 1}};
      case Opcode::Constant: return exactly(stmt.constant.integer);
      case Opcode::LaneIndex: return {{0, stmt.result.type.lanes - 1}};
      case Opcode::Convert:
        return stmt.args[0].type.element == DType::Bool ? Bounds{{0, 1}} : arg(stmt, 0);
      case Opcode::Broadcast:
      case Opcode::Extract: return arg(stmt, 0);
      case Opcode::For: return of_counter(arg(stmt, 0), arg(stmt, 1), stmt.number);
      case Opcode::Apply:
        if (stmt.op == Op::Select) return either(arg(stmt, 1), arg(stmt, 2));
        return of_operation(stmt.op, stmt.result.type.element, arg(stmt, 0),
                            arg(stmt, stmt.args.size() - 1));
      default: return {};
    }
  }

  /// The range includes the value with which the loop ends.
  static Bounds of_counter(const Bounds& begin, const Bounds& end, int64_t step) {
    const int64_t last = std::max(begin.range.max, (end.range + Range{0, step - 1}).max);
    return {{begin.range.min, last}, std::min(begin.zero_bits, zero_bits(step))};
  }

  const loop::Kernel& kernel_;
};

}  // namespace

std::vector<Bounds> analyse_ranges(const loop::Kernel& kernel) { return Finder(kernel).bounds; }

}  // namespace trivet::cuda
