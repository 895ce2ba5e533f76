// A profile as a web page: page.html, with the figures in it as JSON.
#include <nlohmann/json.hpp>

#include "platform/file.h"
#include "report/page_html.h"
#include "report/sources.h"
#include "runtime/exec/signature.h"
#include "trivet/profile.hpp"

namespace trivet {
namespace {

using nlohmann::json;

json row_json(const ProfileRow& row) {
  return {{"kernel", row.kernel},
          {"sources", row.sources},
          {"operators", report::operators_of(row.sources)},
          {"places", report::places_of(row.sources)},
          {"calls", row.calls},
          {"flops", row.flops},
          {"bytes", row.bytes},
          {"time", row.time},
          {"share", row.share},
          {"gflops", row.gflops},
          {"gbps", row.gbps},
          {"memory_bound", row.memory_bound},
          {"limit", report::limit_of(row)},
          {"integer_flops", row.integer_flops},
          {"limit_share", row.limit_share}};
}

json rows_json(const std::vector<ProfileRow>& rows) {
  json list = json::array();
  for (const ProfileRow& row : rows) list.push_back(row_json(row));
  return list;
}

json profile_json(const Profile& profile, const std::string& title) {
  std::vector<std::string> inputs;
  for (const TensorInfo& input : profile.inputs) {
    inputs.push_back(runtime::printable(input.name) + ": " + runtime::type_text(input));
  }
  const MachineLimits& limits = profile.limits;
  return {{"title", title},
          {"target", profile.target},
          {"gpu", profile.card},
          {"inputs", inputs},
          {"limits",
           {{"threads", limits.threads},
            {"gflops", limits.gflops},
            {"integer_gflops", limits.integer_gflops},
            {"gbps", limits.gbps}}},
          {"runs", profile.runs},
          {"time", profile.time},
          {"total", row_json(profile.total)},
          {"kernels", rows_json(profile.kernels)},
          {"launches", rows_json(profile.launches)}};
}

/// Without a "<", no name can end the script element that holds it.
std::string script_text(const json& value) {
  std::string text;
  for (const char c : value.dump(-1, ' ', false, json::error_handler_t::replace)) {
    text += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  }
  return text;
}

}  // namespace

void save_html(const Profile& profile, const std::string& path, const std::string& title) {
  constexpr std::string_view slot = "PROFILE_JSON";
  std::string page(report::page_html);
  page.replace(page.find(slot), slot.size(), script_text(profile_json(profile, title)));
  write_file(path, std::as_bytes(std::span(page)));
}

}  // namespace trivet
