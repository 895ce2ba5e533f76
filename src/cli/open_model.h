// From a MODEL on the command line to a model.
#pragma once

#include "cli/arguments.h"

namespace trivet::cli {

/// Throws UsageError if `model` is an artifact and there are flags for the compiler.
void check_flags_apply(const std::string& model, const Arguments& arguments);

/// Throws now, before any work, if a file that the command would write belongs to one of its
/// models, or has no folder to go in.
void check_outputs(const Arguments& arguments);

/// Loads an artifact, or compiles a source.
Model open_model(const std::string& model, const CompileOptions& options);

/// The one MODEL of a command. --dim fixes a source's sizes as it compiles. For an artifact it is
/// too late for that, so they are left in `dims`.
struct SizedModel {
  Model model;
  SizeValues dims;
};
SizedModel open_sized_model(const Arguments& arguments);

/// The one MODEL of a command, with the inputs from -i, or else seeded ones.
struct FedModel {
  Model model;
  std::vector<Tensor> inputs;
};
FedModel open_fed_model(const Arguments& arguments);

}  // namespace trivet::cli
