#include "cli/commands.h"
#include "cli/open_model.h"
#include "driver/emit.h"
#include "driver/source.h"
#include "support/error.h"

namespace trivet::cli {

void compile_command(const Arguments& arguments) {
  const std::string& source = arguments.models.front();
  require<UsageError>(arguments.output || arguments.emit,
                      "compile needs -o OUT.trivet, or --emit STAGE");
  require<UsageError>(!names_artifact(source), "{} is compiled already", quote(source));
  check_outputs(arguments);
  CompileOptions options = parse_compile_options(arguments);
  options.dims = parse_dims(arguments);
  if (arguments.emit) fmt::print("{}", emit(source, options, *arguments.emit));
  if (arguments.output) open_model(source, options).save(*arguments.output);
}

}  // namespace trivet::cli
