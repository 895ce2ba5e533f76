// Each index has a range and an alignment. Arithmetic is in 32 bits where the range fits, and an
// access is as wide as its alignment allows, up to 16 bytes. A value is written just before its
// first use, which keeps an epilogue's addresses out of the main loop's registers. No pointer is
// __restrict__, since that would let a load move above the wait for the previous kernel.
#include "backend/cuda/codegen/source.h"

#include <algorithm>
#include <functional>
#include <set>

#include "backend/cuda/codegen/expressions.h"
#include "backend/cuda/codegen/intrinsics.h"
#include "backend/cuda/codegen/prelude.h"

namespace trivet::cuda {
namespace {

using loop::Opcode;
using loop::Stmt;
using loop::Value;

void for_each_within(const Stmt& stmt, const std::function<void(const Stmt&)>& visit) {
  visit(stmt);
  for (const loop::Block* block : {&stmt.body, &stmt.otherwise}) {
    for (const Stmt& inner : *block) for_each_within(inner, visit);
  }
}

/// Whether the statements after a Get are done with its result before they change the variable.
/// Pure ones are written as late as their users, so only those count.
bool needs_no_copy(const Stmt& get, std::span<const Stmt> later) {
  std::set<int> derived{get.result.id};
  const auto is_derived = [&](const Value& x) { return derived.contains(x.id); };
  bool changed = false;
  for (const Stmt& outer : later) {
    bool uses = false;
    bool sets = false;
    for_each_within(outer, [&](const Stmt& stmt) {
      sets |= stmt.opcode == Opcode::Set && stmt.args[0].id == get.args[0].id;
      if (std::ranges::none_of(stmt.args, is_derived)) return;
      if (is_pure(stmt)) derived.insert(stmt.result.id);
      uses |= !is_pure(stmt);
    });
    if (uses && (changed || (sets && outer.opcode != Opcode::Set))) return false;
    changed |= sets;
  }
  return true;
}

class StatementWriter {
 public:
  explicit StatementWriter(const loop::Kernel& kernel) : e_(kernel) {}

  std::string write(const loop::Block& body) && {
    write_all(body);
    return std::move(e_.blocks[0]);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    e_.add_line(static_cast<int>(e_.blocks.size()) - 1,
                fmt::format(format, std::forward<Args>(args)...));
  }

  void define(const Value& x, const std::string& value) {
    line("{} {} = {};", type_name(x.type), e_.name(x), value);
  }

  void write_all(std::span<const Stmt> rest) {
    while (!rest.empty()) {
      const Stmt& stmt = rest[0];
      rest = rest.subspan(1);
      if (!rest.empty() && write_with_set(stmt, rest[0])) {
        rest = rest.subspan(1);
      } else if (stmt.opcode == Opcode::Get && needs_no_copy(stmt, rest)) {
        e_.alias(stmt.result, stmt.args[0]);
      } else if (!is_pure(stmt)) {
        write_one(stmt);
      }
    }
  }

  /// Writes one line for both statements, if the second only initialises the first one's variable
  /// or keeps the result of its call.
  bool write_with_set(const Stmt& stmt, const Stmt& next) {
    if (next.opcode != Opcode::Set) return false;
    if (stmt.opcode == Opcode::Variable && next.args[0].id == stmt.result.id) {
      define(stmt.result, e_.whole(next.args[1]).text);
      return true;
    }
    const bool is_kept = stmt.opcode == Opcode::Call && next.args[1].id == stmt.result.id &&
                         e_.is_used_once(stmt.result);
    if (is_kept) line("{} = {};", e_.name(next.args[0]), call(stmt));
    return is_kept;
  }

  void write_one(const Stmt& stmt) {
    const std::vector<Value>& args = stmt.args;
    switch (stmt.opcode) {
      case Opcode::Load: return load(stmt);
      case Opcode::Store: return store(stmt);
      case Opcode::Call:
        return stmt.result ? define(stmt.result, call(stmt)) : line("{};", call(stmt));
      case Opcode::Comment: return comment(stmt.text);
      case Opcode::Get: return define(stmt.result, e_.name(args[0]));
      case Opcode::Set: return line("{} = {};", e_.name(args[0]), e_.whole(args[1]));
      case Opcode::For: return write_loop(stmt);
      case Opcode::If: return write_branch(stmt);
      case Opcode::Fail:
        return line("return report(context, {}, {});", stmt.number, arguments(stmt));
      default: bug("a GPU kernel uses what only a CPU has");
    }
  }

  void comment(const std::string& text) {
    if (!e_.blocks.back().empty()) e_.blocks.back() += '\n';
    line("// {}", text);
  }

  std::string arguments(const Stmt& stmt) {
    std::vector<Expression> list;
    for (const Value& arg : stmt.args)
      list.push_back(arg.type.lanes > 1 ? e_.whole(arg) : e_.lane(arg));
    return fmt::format("{}", fmt::join(list, ", "));
  }

  std::string call(const Stmt& stmt) { return fmt::format("{}({})", stmt.text, arguments(stmt)); }

  /// Writing a block may add lines to those around it, which must come before its head.
  std::string nested(const loop::Block& block) {
    e_.blocks.emplace_back();
    write_all(block);
    std::string text = std::move(e_.blocks.back());
    e_.blocks.pop_back();
    return fmt::format("{{\n{}{:{}}}}", text, "", 2 * e_.blocks.size());
  }

  void write_loop(const Stmt& stmt) {
    const Expression begin = e_.lane(stmt.args[0]);
    const std::string end = e_.lane(stmt.args[1]).as(Rank::Sum);
    const std::string& counter = e_.name(stmt.result);
    const auto calls = [&](std::string_view name) {
      return std::ranges::count(stmt.body, name, &Stmt::text) > 0;
    };
    std::string_view prefix = calls("commit_copies") ? "PIPELINE " : "";
    // Unrolling these gains nothing, and takes registers for addresses.
    if (calls("start_product")) prefix = "ROLLED ";
    line("{6}for ({0} {1} = {2}; {1} < {3}; {1} += {4}) {5}", e_.lane_type(stmt.result), counter,
         begin, end, stmt.number, nested(stmt.body), prefix);
  }

  void write_branch(const Stmt& stmt) {
    const Expression condition = e_.whole(stmt.args[0]);
    std::string blocks = nested(stmt.body);
    if (!stmt.otherwise.empty()) blocks += " else " + nested(stmt.otherwise);
    line("if ({}) {}", condition, blocks);
  }

  /// Whether an access can take all its lanes at once: they are adjacent, and have one condition.
  bool is_whole(const Value& pointer, const Value& mask) const {
    return pointer.type.lanes == 1 &&
           (!mask || mask.type.lanes == 1 || e_.definition(mask).opcode == Opcode::Broadcast);
  }

  /// The template arguments of the widest access that is proved to be aligned.
  std::string access_form(const Value& pointer, const loop::Type& type) const {
    int64_t bytes = std::min(1 << e_.bounds(pointer).zero_bits, widest_access);
    while (type.bytes() % bytes != 0) bytes /= 2;
    return fmt::format("<{}, {}>", type.lanes, bytes);
  }

  std::string condition(const Value& mask) {
    return mask ? fmt::format("if ({}) ", e_.lane(mask)) : "";
  }

  std::string each_element(const Value& pointer) {
    return fmt::format("{}[{}]", e_.lane(pointer).as(Rank::Atom),
                       pointer.type.lanes == 1 ? "l" : "0");
  }

  void load(const Stmt& stmt) {
    const Value& x = stmt.result;
    const Value& pointer = stmt.args[0];
    const Value mask = stmt.args.size() > 1 ? stmt.args[1] : Value();
    if (!is_whole(pointer, mask)) {
      const std::string element = each_element(pointer);
      const std::string guard = condition(mask);
      return line("{0} {1}{{}}; EACH_LANE({2}) {3}{1}[l] = {4};", type_name(x.type), e_.name(x),
                  x.type.lanes, guard, element);
    }
    const std::string value =
        x.type.lanes == 1
            ? "*" + e_.lane(pointer).as(Rank::Prefix)
            : fmt::format("load{}({})", access_form(pointer, x.type), e_.whole(pointer));
    if (!mask) return define(x, value);
    const std::string guard = condition(mask);
    line("{0} {1}{{}}; {2}{1} = {3};", type_name(x.type), e_.name(x), guard, value);
  }

  void store(const Stmt& stmt) {
    const Value& pointer = stmt.args[0];
    const Value& x = stmt.args[1];
    const Value mask = stmt.args.size() > 2 ? stmt.args[2] : Value();
    const std::string guard = condition(mask);
    if (!is_whole(pointer, mask)) {
      const std::string element = each_element(pointer);
      return line("EACH_LANE({}) {}{} = {};", x.type.lanes, guard, element, e_.lane(x));
    }
    const Expression address = e_.lane(pointer);
    if (x.type.lanes == 1) return line("{}*{} = {};", guard, address.as(Rank::Prefix), e_.whole(x));
    line("{}store{}({}, {});", guard, access_form(pointer, x.type), address, e_.whole(x));
  }

  Expressions e_;
};

std::vector<std::string> parameters(const loop::Kernel& kernel) {
  std::vector<std::string> list{"LaunchContext context"};
  for (const Stmt& stmt : kernel.body) {
    if (stmt.opcode == Opcode::Buffer)
      list.push_back(fmt::format("{} buffer{}", type_name(stmt.result.type), stmt.number));
  }
  for (size_t i = 0; i < kernel.sizes.size(); ++i) list.push_back(fmt::format("i64 size{}", i));
  return list;
}

/// The names of sizes are the model's, and could hold anything, so they are quoted.
std::string heading(const loop::Kernel& kernel) {
  const std::string blocks = to_text(kernel.tasks);
  std::string text =
      fmt::format("// Blocks: {}, with {} bytes of shared memory each.",
                  kernel.tasks.is_constant() ? blocks : quote(blocks), kernel.shared_bytes);
  for (size_t i = 0; i < kernel.sizes.size(); ++i)
    text += fmt::format("\n// size{} is {}.", i, quote(to_text(kernel.sizes[i])));
  return text;
}

}  // namespace

std::string_view prelude() { return prelude_text; }

std::string source_of(const loop::Kernel& kernel) {
  return fmt::format(R"(
namespace trivet {{
{}
extern "C" __global__ void __launch_bounds__({}, {}) {}(
    {}) {{
  const i32 block = task_of_block(context), thread = threadIdx.x;
{}}}
}}
)",
                     heading(kernel), kernel.threads, kernel.resident_blocks, kernel.name,
                     fmt::join(parameters(kernel), ",\n    "),
                     StatementWriter(kernel).write(kernel.body));
}

}  // namespace trivet::cuda
