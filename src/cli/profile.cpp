#include "trivet/profile.hpp"

#include <filesystem>

#include "cli/commands.h"
#include "cli/open_model.h"
#include "cli/progress.h"
#include "support/text.h"

namespace trivet::cli {

void profile_command(const Arguments& arguments) {
  check_outputs(arguments);
  const FedModel fed = open_fed_model(arguments);
  const Profile profile = [&] {
    const Progress progress("profiling");
    return fed.model.profile(fed.inputs);
  }();
  fmt::print("{}\n", profile);
  if (arguments.trace) save_trace(profile, *arguments.trace);
  const std::filesystem::path model = arguments.models.front();
  if (arguments.html)
    save_html(profile, *arguments.html,
              (model.has_filename() ? model : model.parent_path()).filename());
}

}  // namespace trivet::cli
