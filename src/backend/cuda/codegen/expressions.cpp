#include "backend/cuda/codegen/expressions.h"

#include <array>

namespace trivet::cuda {
namespace {

using loop::Opcode;
using loop::Stmt;
using loop::Value;

/// Two of these still fit on a line.
constexpr size_t longest_operand = 40;

/// Whether a statement is no longer to write than the name of a variable.
bool is_trivial(const Stmt& stmt) {
  return stmt.args.empty() || stmt.opcode == Opcode::Broadcast ||
         (stmt.opcode == Opcode::Extract && stmt.result.type.lanes == 1);
}

/// Whether a statement moves lanes about.
bool rearranges(const Stmt& stmt) {
  if (stmt.opcode == Opcode::Extract) return stmt.result.type.lanes > 1;
  if (stmt.opcode == Opcode::Bitcast) return stmt.result.type.lanes != stmt.args[0].type.lanes;
  return stmt.opcode == Opcode::Insert || stmt.opcode == Opcode::Join;
}

DType narrowed(DType type) { return type == DType::I64 ? DType::I32 : DType::U32; }

Expression as_pointer(const Expression& x, const loop::Type& pointer) {
  return {fmt::format("({}){}", type_name(pointer), x.as(Rank::Prefix)), Rank::Prefix};
}

std::string_view prefix_of(const Stmt& stmt) {
  const loop::Type& type = stmt.result.type;
  if (stmt.opcode == Opcode::For) return "k";
  if (stmt.opcode == Opcode::Variable) return "var";
  if (type.pointer) return "p";
  if (type.element == DType::Bool) return "is";
  // Not "i" or "u": with a number, those would be types.
  return type.element == DType::I64 || type.element == DType::U64 ? "n" : "x";
}

}  // namespace

bool is_pure(const Stmt& stmt) { return stmt.opcode < Opcode::Load; }

Expressions::Expressions(const loop::Kernel& kernel)
    : bounds_(analyse_ranges(kernel)), values_(kernel.value_count) {
  count_uses(kernel.body, 0);
}

void Expressions::count_uses(const loop::Block& block, int loops) {
  for (const Stmt& stmt : block) {
    if (stmt.result) values_[stmt.result.id] = {.definition = &stmt, .loops = loops};
    if (is_pure(stmt)) continue;
    for (const Value& arg : stmt.args) use(arg, loops, false);
    count_uses(stmt.body, stmt.opcode == Opcode::For ? loops + 1 : loops);
    count_uses(stmt.otherwise, loops);
  }
}

void Expressions::use(const Value& x, int loops, bool repeatedly) {
  Entry& entry = values_[x.id];
  const bool is_new = entry.uses == 0;
  entry.uses += repeatedly || loops > entry.loops ? 2 : 1;
  const Stmt& stmt = definition(x);
  if (!is_new || !is_pure(stmt)) return;
  // A trivial statement is written at each of its uses, and its operand with it.
  for (const Value& arg : stmt.args) use(arg, entry.loops, is_trivial(stmt));
}

bool Expressions::goes_in_place(const Value& x) const {
  const Stmt& stmt = definition(x);
  return is_pure(stmt) && values_[x.id].name.empty() && (is_trivial(stmt) || is_used_once(x));
}

const std::string& Expressions::name(const Value& x) {
  std::string& name = values_[x.id].name;
  const std::string_view prefix = prefix_of(definition(x));
  if (name.empty()) name = fmt::format("{}{}", prefix, name_counts_[prefix]++);
  return name;
}

void Expressions::add_line(int depth, const std::string& line) {
  blocks[depth] += fmt::format("{:{}}{}\n", "", 2 * depth + 2, line);
}

DType Expressions::lane_type(const Value& x) const {
  return !x.type.pointer && bounds(x).fits_32_bits() ? narrowed(x.type.element) : x.type.element;
}

Expression Expressions::lane(const Value& x) {
  const Stmt& stmt = definition(x);
  if (goes_in_place(x) && !rearranges(stmt)) {
    Expression value = lane_by_lane(stmt);
    if (is_trivial(stmt) || value.text.size() <= longest_operand) return value;
    declare(x, value);
  }
  return x.type.lanes == 1 ? Expression{variable(x)} : element(x, "l");
}

/// A vector's lanes are kept in the type that the IR gives them.
Expression Expressions::element(const Value& x, const std::string& position) {
  Expression stored{fmt::format("{}[{}]", variable(x), position)};
  if (x.type.pointer) return stored;
  if (x.type.element == DType::Bool) return {fmt::format("bool({})", stored)};
  return conversion(stored, x.type.element, lane_type(x));
}

Expression Expressions::exact_lane(const Value& x) {
  return conversion(lane(x), lane_type(x), x.type.element);
}

Expression Expressions::whole(const Value& x) {
  if (x.type.lanes == 1) return exact_lane(x);
  const Stmt& stmt = definition(x);
  if (!goes_in_place(x)) return {variable(x)};
  if (stmt.opcode == Opcode::Constant || stmt.opcode == Opcode::Broadcast) {
    const std::string vector = type_name(x.type);
    return {fmt::format("splat{}({})", vector.substr(vector.find('<')), exact_lane(x))};
  }
  if (rearranges(stmt) && stmt.opcode != Opcode::Insert) return all_at_once(stmt);
  return {variable(x)};
}

const std::string& Expressions::variable(const Value& x) {
  const Stmt& stmt = definition(x);
  if (is_pure(stmt) && values_[x.id].name.empty())
    declare(x, rearranges(stmt) ? all_at_once(stmt) : lane_by_lane(stmt));
  return name(x);
}

void Expressions::declare(const Value& x, const Expression& value) {
  const bool by_lanes = x.type.lanes > 1 && !rearranges(definition(x));
  const loop::Type type = x.type.lanes > 1 ? x.type : loop::Type{lane_type(x), 1, x.type.pointer};
  const std::string start = fmt::format("{} {}", type_name(type), name(x));
  add_line(x.depth, by_lanes ? fmt::format("{}; EACH_LANE({}) {}[l] = {};", start, type.lanes,
                                           name(x), value)
                             : fmt::format("{} = {};", start, value));
}

Expression Expressions::all_at_once(const Stmt& stmt) {
  const Expression first = whole(stmt.args[0]);
  switch (stmt.opcode) {
    case Opcode::Bitcast:
      return {fmt::format("bit_cast<{}>({})", type_name(stmt.result.type), first)};
    case Opcode::Extract:
      return {fmt::format("extract<{}>({}, {})", stmt.result.type.lanes, first, stmt.number)};
    case Opcode::Insert:
      return {fmt::format("insert({}, {}, {})", first, whole(stmt.args[1]), stmt.number)};
    default: break;
  }
  const Expression second = whole(stmt.args[1]);
  if (stmt.args[0].type.lanes > 1) return {fmt::format("join({}, {})", first, second)};
  return {fmt::format("{}{{{}, {}}}", type_name(stmt.result.type), first, second)};
}

Expression Expressions::lane_by_lane(const Stmt& stmt) {
  const Value& x = stmt.result;
  const DType type = lane_type(x);
  const auto arg = [&](size_t i) { return lane(stmt.args[i]); };
  if (x.type.pointer && stmt.opcode != Opcode::Broadcast && stmt.opcode != Opcode::Extract)
    return address(stmt);
  switch (stmt.opcode) {
    case Opcode::Size: return conversion({fmt::format("size{}", stmt.number)}, DType::I64, type);
    case Opcode::FirstTask: return {"block"};
    case Opcode::Thread: return {"thread"};
    case Opcode::Constant: return literal(convert(stmt.constant, type));
    case Opcode::LaneIndex: return {"l"};
    case Opcode::Apply: return apply(stmt);
    case Opcode::MulAdd: {
      const std::array args{arg(0), arg(1), arg(2)};
      if (is_float(type)) return {fmt::format("mul_add({})", fmt::join(args, ", "))};
      return {fmt::format("add<{0}>(mul<{0}>({1}, {2}), {3})", type, args[0], args[1], args[2])};
    }
    case Opcode::Convert: return conversion(arg(0), lane_type(stmt.args[0]), type);
    case Opcode::Bitcast: return {fmt::format("bit_cast<{}>({})", type, exact_lane(stmt.args[0]))};
    case Opcode::Broadcast: return arg(0);
    case Opcode::Extract:
      if (stmt.args[0].type.lanes == 1) return arg(0);
      return element(stmt.args[0], std::to_string(stmt.number));
    default: bug("a GPU kernel uses what only a CPU has");
  }
}

Expression Expressions::address(const Stmt& stmt) {
  const loop::Type pointer = stmt.result.type.with_lanes(1);
  switch (stmt.opcode) {
    case Opcode::Buffer: return {fmt::format("buffer{}", stmt.number)};
    case Opcode::Scratch: return as_pointer({"context.scratch"}, pointer);
    case Opcode::NextWeights: return as_pointer({"context.next_weights"}, pointer);
    case Opcode::Shared: return as_pointer({"shared"}, pointer);
    case Opcode::Bitcast: return as_pointer(lane(stmt.args[0]), pointer);
    default:
      return operation(Op::Add, DType::I64, std::array{lane(stmt.args[0]), lane(stmt.args[1])},
                       true);
  }
}

Expression Expressions::apply(const Stmt& stmt) {
  const Value& result = stmt.result;
  const Value& last = stmt.args.back();
  const size_t first = stmt.op == Op::Select ? 1 : 0;
  // A shift means something else in another width.
  bool narrow = stmt.op != Op::ShiftLeft && stmt.op != Op::ShiftRight &&
                (result.type.element == DType::Bool || bounds(result).fits_32_bits());
  for (size_t i = first; i < stmt.args.size(); ++i) narrow &= bounds(stmt.args[i]).fits_32_bits();
  const DType type = narrow ? narrowed(last.type.element) : last.type.element;
  const auto arg = [&](size_t i) {
    const Value& x = stmt.args[i];
    return i < first ? lane(x) : conversion(lane(x), lane_type(x), type);
  };

  const bool divides = stmt.op == Op::Div || stmt.op == Op::Rem;
  const bool safe = divides ? bounds(last).range.min > 0 : bounds(result).is_bounded();
  const auto write = [&](Op op, std::span<const Expression> args) {
    return conversion(operation(op, type, args, safe), result_type(op, type), lane_type(result));
  };
  // An index has no differences, only sums of negative terms.
  if (stmt.op == Op::Add && narrow && type == DType::I32) {
    for (const size_t i : {1, 0}) {
      if (const auto term = negated(stmt.args[i]))
        return write(Op::Sub, std::array{arg(1 - i), *term});
    }
  }
  std::vector<Expression> args;
  for (size_t i = 0; i < stmt.args.size(); ++i) args.push_back(arg(i));
  return write(stmt.op, args);
}

/// Of a 32-bit index that is a negative constant, or a product with one.
std::optional<Expression> Expressions::negated(const Value& x) {
  const auto is_negative = [&](const Value& y) {
    return definition(y).opcode == Opcode::Constant && definition(y).constant.integer < 0;
  };
  const auto magnitude = [&](const Value& y) {
    return literal(make_integer(DType::I32, -definition(y).constant.integer));
  };
  if (is_negative(x)) return magnitude(x);
  const Stmt& stmt = definition(x);
  if (!goes_in_place(x) || stmt.opcode != Opcode::Apply || stmt.op != Op::Mul) return std::nullopt;
  for (const size_t i : {0, 1}) {
    const Value& scale = stmt.args[i];
    const Value& other = stmt.args[1 - i];
    if (!is_negative(scale) || !bounds(scale).fits_32_bits() || !bounds(other).fits_32_bits())
      continue;
    if (definition(scale).constant.integer == -1) return lane(other);
    return operation(Op::Mul, DType::I32, std::array{magnitude(scale), lane(other)}, true);
  }
  return std::nullopt;
}

}  // namespace trivet::cuda
