// A profile's median run in Chrome's trace event format, whose times are microseconds.
#include <nlohmann/json.hpp>

#include "platform/file.h"
#include "support/text.h"
#include "trivet/profile.hpp"

namespace trivet {
namespace {

using nlohmann::json;

/// The fields of an event, but for its times. All calls of a launch share them.
std::string fields(const std::string& name, const json& arguments) {
  const json event{{"name", name}, {"ph", "X"}, {"pid", 1}, {"tid", 1}, {"args", arguments}};
  const std::string object = event.dump(-1, ' ', false, json::error_handler_t::replace);
  return object.substr(1, object.size() - 2);
}

std::string event_text(double start, double time, const std::string& fields) {
  return fmt::format(R"({{"ts":{:.3f},"dur":{:.3f},{}}})", start * 1e6, time * 1e6, fields);
}

}  // namespace

void save_trace(const Profile& profile, const std::string& path) {
  std::vector<std::string> launches;
  for (const ProfileRow& launch : profile.launches) {
    launches.push_back(fields(launch.kernel, {{"launch", launches.size()},
                                              {"sources", launch.sources},
                                              {"median GFLOP/s", launch.gflops},
                                              {"median GB/s", launch.gbps}}));
  }
  const std::string run = fields("run", {{"threads", profile.limits.threads},
                                         {"calls", profile.total.calls},
                                         {"calls shown", profile.events.size()}});
  std::string text = "{\"traceEvents\": [\n" + event_text(0, profile.time, run);
  for (const ProfileEvent& event : profile.events) {
    text += ",\n" + event_text(event.start, event.time, launches[event.launch]);
  }
  text += "\n]}\n";
  write_file(path, std::as_bytes(std::span(text)));
}

}  // namespace trivet
