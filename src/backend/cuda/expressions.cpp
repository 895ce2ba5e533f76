#include "backend/cuda/expressions.h"

#include "backend/cuda/syntax.h"

namespace trivet::cuda {
namespace {

using loop::Opcode;
using loop::Stmt;
using loop::Value;

/// Deeper expressions would not fit on a line.
constexpr int most_nesting = 3;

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

std::string given(std::string_view bytes, const loop::Type& pointer) {
  return fmt::format("(({}){})", type_name(pointer), bytes);
}

}  // namespace

bool is_pure(const Stmt& stmt) { return stmt.opcode < Opcode::Load; }

Expressions::Expressions(const loop::Kernel& kernel)
    : facts_(find_facts(kernel)),
      definitions_(kernel.value_count),
      uses_(kernel.value_count),
      declared_(kernel.value_count) {
  count_uses(kernel.body);
}

void Expressions::count_uses(const loop::Block& block) {
  for (const Stmt& stmt : block) {
    if (stmt.result) {
      definitions_[stmt.result.id] = &stmt;
      declared_[stmt.result.id] = !is_pure(stmt);
    }
    if (is_pure(stmt)) continue;
    for (const Value& arg : stmt.args) use(arg, 1);
    count_uses(stmt.body);
    count_uses(stmt.otherwise);
  }
}

void Expressions::use(const Value& x, int times) {
  const bool is_new = uses_[x.id] == 0;
  uses_[x.id] += times;
  const Stmt& stmt = definition(x);
  if (!is_new || !is_pure(stmt)) return;
  // A trivial statement is written at each of its uses, and its operand with it.
  for (const Value& arg : stmt.args) use(arg, is_trivial(stmt) ? 2 : 1);
}

void Expressions::add_line(int depth, const std::string& line) {
  blocks[depth] += fmt::format("{:{}}{}\n", "", 2 * depth + 2, line);
}

DType Expressions::lane_type(const Value& x) const {
  return !x.type.pointer && facts(x).fits_32_bits() ? narrowed(x.type.element) : x.type.element;
}

std::string Expressions::lane(const Value& x, int nesting) {
  const Stmt& stmt = definition(x);
  if (!declared_[x.id] && !rearranges(stmt)) {
    const bool is_local = uses_[x.id] == 1 && x.depth + 1 == std::ssize(blocks);
    if (is_trivial(stmt) || (is_local && nesting < most_nesting))
      return lane_by_lane(stmt, nesting + 1);
  }
  if (x.type.lanes == 1) return variable(x);
  std::string element = variable(x) + "[l]";
  if (x.type.pointer) return element;
  if (x.type.element == DType::Bool) return fmt::format("bool({})", element);
  return conversion(element, x.type.element, lane_type(x));
}

std::string Expressions::exact_lane(const Value& x) {
  return conversion(lane(x), lane_type(x), x.type.element);
}

std::string Expressions::whole(const Value& x) {
  if (x.type.lanes == 1) return bare(exact_lane(x));
  const bool is_local = uses_[x.id] == 1 && x.depth + 1 == std::ssize(blocks);
  const Stmt& stmt = definition(x);
  const bool in_place = is_local && rearranges(stmt) && stmt.opcode != Opcode::Insert;
  return in_place && !declared_[x.id] ? all_at_once(stmt) : variable(x);
}

std::string Expressions::variable(const Value& x) {
  std::string name = name_of(x);
  if (declared_[x.id]) return name;
  const Stmt& stmt = definition(x);
  const bool at_once = rearranges(stmt);
  const std::string value = at_once ? all_at_once(stmt) : bare(lane_by_lane(stmt, 0));
  if (x.type.lanes > 1 && !at_once) {
    add_line(x.depth, fmt::format("{0} {1}; EACH_LANE({2}) {1}[l] = {3};", type_name(x.type), name,
                                  x.type.lanes, value));
  } else {
    const loop::Type type = x.type.lanes > 1 ? x.type : loop::Type{lane_type(x), 1, x.type.pointer};
    add_line(x.depth, fmt::format("{} {} = {};", type_name(type), name, value));
  }
  declared_[x.id] = true;
  return name;
}

std::string Expressions::all_at_once(const Stmt& stmt) {
  const std::string first = whole(stmt.args[0]);
  switch (stmt.opcode) {
    case Opcode::Bitcast:
      return fmt::format("bit_cast<{}>({})", type_name(stmt.result.type), first);
    case Opcode::Extract:
      return fmt::format("extract<{}>({}, {})", stmt.result.type.lanes, first, stmt.number);
    case Opcode::Insert:
      return fmt::format("insert({}, {}, {})", first, whole(stmt.args[1]), stmt.number);
    default: break;
  }
  const std::string second = whole(stmt.args[1]);
  if (stmt.args[0].type.lanes > 1) return fmt::format("join({}, {})", first, second);
  return fmt::format("{}{{{}, {}}}", type_name(stmt.result.type), first, second);
}

std::string Expressions::lane_by_lane(const Stmt& stmt, int nesting) {
  const Value& x = stmt.result;
  const DType type = lane_type(x);
  const auto arg = [&](size_t i) { return lane(stmt.args[i], nesting); };
  if (x.type.pointer && stmt.opcode != Opcode::Broadcast && stmt.opcode != Opcode::Extract)
    return address(stmt, nesting);
  switch (stmt.opcode) {
    case Opcode::Size: return conversion(fmt::format("size{}", stmt.number), DType::I64, type);
    case Opcode::FirstTask: return "block";
    case Opcode::Thread: return "thread";
    case Opcode::Constant: return literal(convert(stmt.constant, type));
    case Opcode::LaneIndex: return "l";
    case Opcode::Apply: return apply(stmt, nesting);
    case Opcode::MulAdd: {
      const std::array args{bare(arg(0)), bare(arg(1)), bare(arg(2))};
      if (is_float(type)) return fmt::format("mul_add({})", fmt::join(args, ", "));
      return fmt::format("add<{0}>(mul<{0}>({1}, {2}), {3})", type, args[0], args[1], args[2]);
    }
    case Opcode::Convert: return conversion(arg(0), lane_type(stmt.args[0]), type);
    case Opcode::Bitcast:
      return fmt::format("bit_cast<{}>({})", type, bare(exact_lane(stmt.args[0])));
    case Opcode::Broadcast: return arg(0);
    case Opcode::Extract: {
      const Value& from = stmt.args[0];
      if (from.type.lanes == 1) return arg(0);
      const std::string element = fmt::format("{}[{}]", variable(from), stmt.number);
      if (type == DType::Bool && !x.type.pointer) return fmt::format("bool({})", element);
      return conversion(element, x.type.element, type);
    }
    default: bug("a GPU kernel uses what only a CPU has");
  }
}

std::string Expressions::address(const Stmt& stmt, int nesting) {
  const loop::Type pointer = stmt.result.type.with_lanes(1);
  switch (stmt.opcode) {
    case Opcode::Buffer: return fmt::format("buffer{}", stmt.number);
    case Opcode::Scratch: return given("context.scratch", pointer);
    case Opcode::NextWeights: return given("context.next_weights", pointer);
    case Opcode::Shared: return given("shared", pointer);
    case Opcode::Bitcast: return given(lane(stmt.args[0], nesting), pointer);
    default: break;
  }
  const std::string start = lane(stmt.args[0], nesting);
  return fmt::format("({} + {})", start, lane(stmt.args[1], nesting));
}

std::string Expressions::apply(const Stmt& stmt, int nesting) {
  const Value& result = stmt.result;
  const Value& last = stmt.args.back();
  const size_t first = stmt.op == Op::Select ? 1 : 0;
  // A shift means something else in another width.
  bool narrow = stmt.op != Op::ShiftLeft && stmt.op != Op::ShiftRight &&
                (result.type.element == DType::Bool || facts(result).fits_32_bits());
  for (size_t i = first; i < stmt.args.size(); ++i) narrow &= facts(stmt.args[i]).fits_32_bits();
  const DType type = narrow ? narrowed(last.type.element) : last.type.element;

  std::vector<std::string> args;
  for (const Value& arg : stmt.args) {
    const std::string text = lane(arg, nesting);
    args.push_back(args.size() < first ? text : conversion(text, lane_type(arg), type));
  }
  const bool divides = stmt.op == Op::Div || stmt.op == Op::Rem;
  const bool safe = divides ? facts(last).range.min > 0 : facts(result).is_bounded();
  return conversion(operation(stmt.op, type, args, safe), result_type(stmt.op, type),
                    lane_type(result));
}

}  // namespace trivet::cuda
