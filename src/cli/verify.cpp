#include "cli/commands.h"
#include "cli/open_model.h"
#include "cli/progress.h"
#include "driver/verification.h"
#include "io/npz.h"

namespace trivet::cli {

void verify_command(const Arguments& arguments) {
  const std::string& model = arguments.models.front();
  check_flags_apply(model, arguments);
  CompileOptions options = parse_compile_options(arguments);
  options.dims = parse_dims(arguments);
  VerifyOptions check{.tolerance = {arguments.rtol, arguments.atol}};
  if (arguments.input) check.inputs = read_npz(*arguments.input);
  if (arguments.expect) check.expected = read_npz(*arguments.expect);
  const Verification verification = [&] {
    const Progress progress("verifying");
    return verify_model(model, options, check);
  }();
  fmt::print("{}\n", verification);
  require<Error>(verification.passed(), "the results differ");
}

}  // namespace trivet::cli
