#include "backend/cuda/source.h"

#include <algorithm>

#include "backend/cuda/expressions.h"
#include "backend/cuda/intrinsics.h"
#include "backend/cuda/prelude.h"
#include "backend/cuda/syntax.h"

namespace trivet::cuda {
namespace {

using loop::Opcode;
using loop::Stmt;
using loop::Value;

class StatementWriter {
 public:
  explicit StatementWriter(const loop::Kernel& kernel) : e_(kernel) {}

  std::string write(const loop::Block& body) && {
    for (const Stmt& stmt : body) write(stmt);
    return std::move(e_.blocks[0]);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    e_.add_line(static_cast<int>(e_.blocks.size()) - 1,
                fmt::format(format, std::forward<Args>(args)...));
  }

  void define(const Value& x, const std::string& value) {
    line("{} {} = {};", type_name(x.type), name_of(x), value);
  }

  void write(const Stmt& stmt) {
    if (is_pure(stmt)) return;
    const std::vector<Value>& args = stmt.args;
    switch (stmt.opcode) {
      case Opcode::Load: return load(stmt);
      case Opcode::Store: return store(stmt);
      case Opcode::Call: return call(stmt);
      case Opcode::Variable:
        return line("{} {};", type_name(stmt.result.type), name_of(stmt.result));
      case Opcode::Get: return define(stmt.result, name_of(args[0]));
      case Opcode::Set: return line("{} = {};", name_of(args[0]), e_.whole(args[1]));
      case Opcode::For: return write_loop(stmt);
      case Opcode::If: return write_branch(stmt);
      case Opcode::Fail:
        return line("return report(context, {}, {});", stmt.number,
                    fmt::join(arguments(stmt), ", "));
      default: bug("a GPU kernel uses what only a CPU has");
    }
  }

  std::vector<std::string> arguments(const Stmt& stmt) {
    std::vector<std::string> texts;
    for (const Value& arg : stmt.args)
      texts.push_back(arg.type.lanes > 1 ? e_.whole(arg) : bare(e_.lane(arg)));
    return texts;
  }

  void call(const Stmt& stmt) {
    const std::string text = fmt::format("{}({})", stmt.callee, fmt::join(arguments(stmt), ", "));
    return stmt.result ? define(stmt.result, text) : line("{};", text);
  }

  /// Writing a block may add lines to those around it, which must come before its head.
  std::string nested(const loop::Block& block) {
    e_.blocks.emplace_back();
    for (const Stmt& stmt : block) write(stmt);
    std::string text = std::move(e_.blocks.back());
    e_.blocks.pop_back();
    return fmt::format("{{\n{}{:{}}}}", text, "", 2 * e_.blocks.size());
  }

  void write_loop(const Stmt& stmt) {
    const std::string begin = bare(e_.lane(stmt.args[0]));
    const std::string end = e_.lane(stmt.args[1]);
    const bool is_pipeline = std::ranges::count(stmt.body, "commit_copies", &Stmt::callee) > 0;
    line("{6}for ({0} {1} = {2}; {1} < {3}; {1} += {4}) {5}", e_.lane_type(stmt.result),
         name_of(stmt.result), begin, end, stmt.number, nested(stmt.body),
         is_pipeline ? "PIPELINE " : "");
  }

  void write_branch(const Stmt& stmt) {
    const std::string condition = e_.whole(stmt.args[0]);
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
    int64_t bytes = std::min(1 << e_.facts(pointer).zero_bits, widest_access);
    while (type.bytes() % bytes != 0) bytes /= 2;
    return fmt::format("<{}, {}>", type.lanes, bytes);
  }

  std::string condition(const Value& mask) {
    return mask ? fmt::format("if ({}) ", bare(e_.lane(mask))) : "";
  }

  std::string each_element(const Value& pointer) {
    return fmt::format("{}[{}]", e_.lane(pointer), pointer.type.lanes == 1 ? "l" : "0");
  }

  void load(const Stmt& stmt) {
    const Value& x = stmt.result;
    const Value& pointer = stmt.args[0];
    const Value mask = stmt.args.size() > 1 ? stmt.args[1] : Value();
    if (!is_whole(pointer, mask)) {
      const std::string element = each_element(pointer);
      return line("{0} {1}{{}}; EACH_LANE({2}) {3}{1}[l] = {4};", type_name(x.type), name_of(x),
                  x.type.lanes, condition(mask), element);
    }
    const std::string value =
        x.type.lanes == 1
            ? "*" + e_.lane(pointer)
            : fmt::format("load{}({})", access_form(pointer, x.type), e_.whole(pointer));
    if (!mask) return define(x, value);
    line("{0} {1}{{}}; {2}{1} = {3};", type_name(x.type), name_of(x), condition(mask), value);
  }

  void store(const Stmt& stmt) {
    const Value& pointer = stmt.args[0];
    const Value& x = stmt.args[1];
    const Value mask = stmt.args.size() > 2 ? stmt.args[2] : Value();
    const std::string guard = condition(mask);
    if (!is_whole(pointer, mask)) {
      const std::string element = each_element(pointer);
      return line("EACH_LANE({}) {}{} = {};", x.type.lanes, guard, element, bare(e_.lane(x)));
    }
    const std::string address = e_.lane(pointer);
    if (x.type.lanes == 1) return line("{}*{} = {};", guard, address, e_.whole(x));
    line("{}store{}({}, {});", guard, access_form(pointer, x.type), bare(address), e_.whole(x));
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
  std::string text = fmt::format("// {} blocks, with {} bytes of shared memory each.",
                                 quote(to_text(kernel.tasks)), kernel.shared_bytes);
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
extern "C" __global__ void __launch_bounds__({}, 1) {}(
    {}) {{
  const i32 block = blockIdx.x, thread = threadIdx.x;
{}}}
}}
)",
                     heading(kernel), kernel.threads, kernel.name,
                     fmt::join(parameters(kernel), ",\n    "),
                     StatementWriter(kernel).write(kernel.body));
}

}  // namespace trivet::cuda
