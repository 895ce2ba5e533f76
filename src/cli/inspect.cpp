#include <algorithm>
#include <utility>

#include "cli/commands.h"
#include "cli/open_model.h"
#include "runtime/exec/signature.h"
#include "support/text.h"

namespace trivet::cli {
namespace {

/// In the largest unit that leaves at least 1.
std::string scaled(int64_t count, double step, std::initializer_list<std::string_view> units) {
  auto value = static_cast<double>(count);
  const std::string_view* unit = units.begin();
  for (; value >= step && unit + 1 != units.end(); ++unit) value /= step;
  return fmt::format("{:.{}f} {}", value, unit == units.begin() ? 0 : 1, *unit);
}

std::string bytes_text(int64_t bytes) { return scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB"}); }

std::string flops_text(int64_t flops) {
  return scaled(flops, 1000, {"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"});
}

void print_row(std::string_view label, std::string_view text) {
  fmt::print("{:<14}{}\n", label, text);
}

void print_rows(std::string_view label, const std::vector<std::string>& lines) {
  if (lines.empty()) print_row(label, "none");
  for (const std::string& line : lines) print_row(std::exchange(label, ""), line);
}

std::vector<std::string> port_lines(const std::vector<TensorInfo>& ports) {
  std::vector<std::string> lines;
  for (const TensorInfo& port : ports) {
    lines.push_back(runtime::printable(port.name) + ": " + runtime::type_text(port));
  }
  return lines;
}

/// The commonest first.
std::vector<std::string> operator_lines(const std::map<std::string, int64_t>& operators) {
  std::vector<std::pair<std::string, int64_t>> sorted(operators.begin(), operators.end());
  std::ranges::sort(sorted, {}, [](const auto& it) { return std::pair(-it.second, it.first); });
  std::vector<std::string> lines;
  for (const auto& [name, count] : sorted) {
    lines.push_back(fmt::format("{} x {}", count, runtime::printable(name)));
  }
  return lines;
}

}  // namespace

void inspect_command(const Arguments& arguments) {
  const auto [model, dims] = open_sized_model(arguments);
  const std::vector<std::string> symbols = runtime::symbol_names(model.inputs());
  std::optional<Cost> cost;
  const ModelInfo info = model.info();
  const bool planned = info.needs_vm.empty();
  if (planned && (symbols.empty() || !dims.empty())) cost = model.cost(dims);
  const std::string unknown =
      !planned ? "depends on the data" : "needs --dim for " + list_names(symbols);

  print_rows("inputs", port_lines(model.inputs()));
  print_rows("outputs", port_lines(model.outputs()));
  if (!model.states().empty()) print_rows("states", port_lines(model.states()));
  if (info.entries.size() > 1)
    print_row("entry points", runtime::printable(fmt::to_string(fmt::join(info.entries, " "))));
  print_rows("operators", operator_lines(info.operators));
  print_row("kernels", std::to_string(info.kernels));
  print_row("launches", std::to_string(info.launches));
  print_row("FLOPs", cost ? flops_text(cost->flops) : unknown);
  print_row("weights", bytes_text(info.weight_bytes));
  print_row("arena", cost ? bytes_text(cost->arena_bytes) : unknown);
  if (!planned) print_row("needs the VM", info.needs_vm);
  print_row("target", runtime::printable(info.target));
  if (info.targets.size() > 1)
    print_row("all targets", runtime::printable(fmt::to_string(fmt::join(info.targets, " "))));
  if (!info.device.is_host()) return;
  print_row("CPU features", runtime::printable(fmt::to_string(fmt::join(info.cpu_features, " "))));
}

}  // namespace trivet::cli
