// The subcommands. Each prints its results, and throws if it fails.
#pragma once

#include "cli/arguments.h"

namespace trivet::cli {

void compile_command(const Arguments& arguments);
void run_command(const Arguments& arguments);
void bench_command(const Arguments& arguments);
void profile_command(const Arguments& arguments);
void verify_command(const Arguments& arguments);
void inspect_command(const Arguments& arguments);
void zoo_command(const Arguments& arguments);

}  // namespace trivet::cli
