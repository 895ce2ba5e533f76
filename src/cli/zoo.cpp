#include <fmt/core.h>

#include "cli/commands.h"

namespace trivet::cli {

void zoo_command(const Arguments& /*arguments*/) {
  for (const std::string& name : zoo_names()) fmt::print("zoo:{}\n", name);
}

}  // namespace trivet::cli
