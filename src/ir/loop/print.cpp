#include <array>

#include "ir/loop/ir.h"

namespace trivet::loop {
namespace {

constexpr std::array<std::string_view, static_cast<size_t>(Opcode::Fail) + 1> opcode_names{
    "buffer",       "size",   "first_task", "task_count",  "previous_task", "scratch",
    "next_weights", "thread", "shared",     "constant",    "lane_index",    "apply",
    "mul_add",      "dot",    "look_up",    "convert",     "bitcast",       "broadcast",
    "extract",      "insert", "join",       "even_blocks", "odd_blocks",    "any",
    "offset",       "load",   "store",      "raise",       "prefetch",      "stream",
    "settle",       "call",   "comment",    "variable",    "get",           "set",
    "for",          "if",     "fail"};

bool has_number(Opcode opcode) {
  return opcode == Opcode::Buffer || opcode == Opcode::Size || opcode == Opcode::Extract ||
         opcode == Opcode::Insert || opcode == Opcode::EvenBlocks || opcode == Opcode::OddBlocks ||
         opcode == Opcode::Fail;
}

std::string name_of(const Stmt& stmt) {
  if (stmt.opcode == Opcode::Apply) return to_text(stmt.op);
  if (stmt.opcode == Opcode::Call) return stmt.text;
  return std::string(opcode_names.at(static_cast<size_t>(stmt.opcode)));
}

std::string line_of(const Stmt& stmt) {
  std::vector<std::string> args;
  for (const Value& arg : stmt.args) args.push_back(fmt::format("%{}", arg.id));
  if (stmt.opcode == Opcode::For)
    return fmt::format("for %{} in {}..{}{}", stmt.result.id, args[0], args[1],
                       stmt.number == 1 ? "" : fmt::format(" by {}", stmt.number));
  if (stmt.opcode == Opcode::If) return "if " + args[0];
  if (stmt.opcode == Opcode::Comment) return "// " + stmt.text;
  if (stmt.opcode == Opcode::Constant) args.push_back(to_text(stmt.constant));
  if (has_number(stmt.opcode)) args.push_back(fmt::format("#{}", stmt.number));
  const std::string call = fmt::format("{}({})", name_of(stmt), fmt::join(args, ", "));
  return stmt.result ? fmt::format("%{}: {} = {}", stmt.result.id, stmt.result.type, call) : call;
}

void print(const Block& block, const std::string& indent, std::string& text) {
  text += " {\n";
  for (const Stmt& stmt : block) {
    text += indent + "  " + line_of(stmt);
    if (stmt.opcode == Opcode::For || stmt.opcode == Opcode::If)
      print(stmt.body, indent + "  ", text);
    if (!stmt.otherwise.empty()) {
      text += " else";
      print(stmt.otherwise, indent + "  ", text);
    }
    text += '\n';
  }
  text += indent + "}";
}

}  // namespace

std::string to_text(const Type& type) {
  const std::string element = to_text(type.element) + (type.pointer ? "*" : "");
  return type.lanes == 1 ? element : fmt::format("{}x{}", element, type.lanes);
}

std::string to_text(const Kernel& kernel) {
  std::string text = fmt::format("kernel {} sizes={} tasks={} scratch={}", kernel.name,
                                 trivet::to_text(kernel.sizes), kernel.tasks, kernel.scratch_bytes);
  if (kernel.threads > 1)
    text += fmt::format(" threads={} shared={}", kernel.threads, kernel.shared_bytes);
  print(kernel.body, "", text);
  return text + '\n';
}

}  // namespace trivet::loop
