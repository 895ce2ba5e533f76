#include "cli/bench_report.h"

#include <nlohmann/json.hpp>

#include "runtime/exec/signature.h"
#include "support/text.h"

namespace trivet::cli {
namespace {

using Json = nlohmann::ordered_json;

Json fields(const Case& it) {
  const auto or_null = [](std::optional<int64_t> size) { return size ? Json(*size) : Json(); };
  const auto& [figures, error] = it.measurement;
  return {{"model", it.model},
          {"batch_size", or_null(it.batch_size)},
          {"sequence_length", or_null(it.sequence_length)},
          {"latency", figures.median},
          {"memory", figures.mebibytes},
          {"throughput", it.throughput()},
          {"latency_min", figures.min},
          {"latency_std", figures.std},
          {"gflops", figures.gflops},
          {"threads", get_num_threads()},
          {"dims", it.dims},
          {"error", error.empty() ? Json() : Json(error)},
          {"device_memory", figures.device_mebibytes}};
}

std::string csv_quote(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string csv_cell(const Json& value) {
  if (value.is_null()) return "";
  if (value.is_string()) return csv_quote(value.get<std::string>());
  if (value.is_object()) return csv_quote(dims_text(value.get<SizeValues>()));
  if (value.is_number_float()) return fmt::format("{:.6g}", value.get<double>());
  return value.dump();
}

}  // namespace

std::string dims_text(const SizeValues& dims) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : dims) {
    parts.push_back(fmt::format("{}={}", runtime::printable(name), value));
  }
  return fmt::to_string(fmt::join(parts, " "));
}

std::string to_csv(const std::vector<Case>& cases) {
  const Json blank = fields({});
  std::vector<std::string> cells;
  for (const auto& field : blank.items()) cells.push_back(field.key());
  std::string text = fmt::format("{}\n", fmt::join(cells, ","));
  for (const Case& it : cases) {
    cells.clear();
    for (const Json& value : fields(it)) cells.push_back(csv_cell(value));
    text += fmt::format("{}\n", fmt::join(cells, ","));
  }
  return text;
}

std::string to_json(const std::vector<Case>& cases) {
  Json rows = Json::array();
  for (const Case& it : cases) rows.push_back(fields(it));
  return rows.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace trivet::cli
