#include <algorithm>

#include "ir/loop/ir.h"

namespace trivet::loop {
namespace {

constexpr Type index_type{DType::I64};

bool access_fits(const Stmt& stmt, const Type& data, size_t mask_position) {
  const Type& pointer = stmt.args[0].type;
  return pointer.pointer && pointer.element == data.element &&
         (pointer.lanes == 1 || pointer.lanes == data.lanes) &&
         (stmt.args.size() == mask_position ||
          stmt.args.back().type == Type{DType::Bool, data.lanes});
}

bool types_agree(const Stmt& stmt) {
  const std::vector<Value>& args = stmt.args;
  const Type& result = stmt.result.type;
  const auto all_are = [&](const Type& type, size_t first) {
    return std::all_of(args.begin() + first, args.end(),
                       [&](const Value& v) { return v.type == type; });
  };
  switch (stmt.opcode) {
    case Opcode::Apply:
      return std::ssize(args) == arity(stmt.op) && accepts(stmt.op, args.back().type.element) &&
             all_are(args.back().type, stmt.op == Op::Select ? 1 : 0) &&
             args[0].type.lanes == result.lanes &&
             (stmt.op != Op::Select || args[0].type == Type{DType::Bool, result.lanes});
    case Opcode::MulAdd: return all_are(result, 0);
    case Opcode::Dot:
      return args[0].type == result && is_float(result.element) == is_float(args[1].type.element) &&
             args[1].type.lanes == args[2].type.lanes && args[1].type.lanes % result.lanes == 0;
    case Opcode::LookUp:
      return args[0].type == Type{DType::U8, 16} && args[1].type == result &&
             result.element == DType::U8 && result.lanes % 16 == 0;
    case Opcode::Convert: return args[0].type.lanes == result.lanes;
    case Opcode::Bitcast:
      return args[0].type.pointer ? result.pointer : args[0].type.bytes() == result.bytes();
    case Opcode::Broadcast: return args[0].type == result.with_lanes(1);
    case Opcode::Extract: return stmt.number + result.lanes <= args[0].type.lanes;
    case Opcode::Insert:
      return args[0].type == result && args[1].type == result.with_lanes(1) &&
             stmt.number < result.lanes;
    case Opcode::Join:
      return args[0].type == args[1].type &&
             result == args[0].type.with_lanes(2 * args[0].type.lanes);
    case Opcode::EvenBlocks:
    case Opcode::OddBlocks:
      return args[0].type == result && args[1].type == result && stmt.number < result.lanes;
    case Opcode::Any: return args[0].type.element == DType::Bool;
    case Opcode::Offset: return args[0].type.pointer && args[1].type.element == DType::I64;
    case Opcode::Load: return access_fits(stmt, result, 1);
    case Opcode::Raise:
    case Opcode::Store: return access_fits(stmt, args[1].type, 2);
    case Opcode::Set: return args[0].type == args[1].type;
    case Opcode::For:
    case Opcode::Fail: return all_are(index_type, 0);
    case Opcode::If: return args[0].type == Type{DType::Bool};
    default: return true;
  }
}

void verify_block(const Block& block, std::vector<bool>& visible) {
  for (const Stmt& stmt : block) {
    for (const Value& arg : stmt.args)
      invariant(arg && visible[arg.id], "a value is used out of scope");
    invariant(types_agree(stmt), "a loop statement is ill-typed");
    if (stmt.result) visible[stmt.result.id] = true;
    verify_block(stmt.body, visible);
    verify_block(stmt.otherwise, visible);
    if (stmt.opcode == Opcode::For) visible[stmt.result.id] = false;
  }
  for (const Stmt& stmt : block) {
    if (stmt.result) visible[stmt.result.id] = false;
  }
}

}  // namespace

void verify(const Kernel& kernel) {
  std::vector<bool> visible(kernel.value_count);
  verify_block(kernel.body, visible);
}

}  // namespace trivet::loop
