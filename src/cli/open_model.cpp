#include "cli/open_model.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <ranges>
#include <utility>

#include "cli/progress.h"
#include "driver/source.h"
#include "io/npz.h"
#include "platform/file.h"
#include "support/error.h"

namespace trivet::cli {

namespace {

namespace fs = std::filesystem;

/// Of a folder, that is its configs, its tensors and their index. Any other file that turns out to
/// be read is guarded by `write_file`.
bool is_part_of(const std::string& model, const fs::path& file) {
  std::error_code ignored;
  const auto is_file = [&](const fs::path& part) { return fs::equivalent(part, file, ignored); };
  if (!fs::is_directory(model, ignored)) return is_file(model);
  const fs::recursive_directory_iterator parts(model, fs::directory_options::skip_permission_denied,
                                               ignored);
  return std::ranges::any_of(parts, [&](const fs::path& part) {
    const auto ends_in = [&](const char* ending) { return has_ending(part.native(), ending); };
    return (ends_in("config.json") || ends_in("/modules.json") || ends_in(".safetensors") ||
            ends_in(".safetensors.index.json")) &&
           is_file(part);
  });
}

/// A report is written even if a model fails before its weights are read, and so known.
void check_holds_text(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return;
  const SharedBytes file = map_file(path);
  const auto is_text = [](std::byte x) {
    return std::isprint(static_cast<int>(x)) != 0 || std::isspace(static_cast<int>(x)) != 0;
  };
  // Past a byte-order mark, and within the names of the columns.
  require<UsageError>(
      std::ranges::all_of(file.bytes | std::views::take(16) | std::views::drop(3), is_text),
      "{} is no earlier report, and would be lost: give the output another name", quote(path));
}

}  // namespace

void check_outputs(const Arguments& arguments) {
  for (const auto& written :
       {arguments.output, arguments.csv, arguments.json, arguments.trace, arguments.html}) {
    if (!written) continue;
    std::error_code ignored;
    for (const std::string& model : arguments.models) {
      require<UsageError>(!is_part_of(model, *written),
                          "{} is the model itself: give the output another name", quote(*written));
    }
    require<UsageError>(!arguments.calibration || !is_part_of(*arguments.calibration, *written),
                        "{} is the calibration data: give the output another name",
                        quote(*written));
    const fs::path folder = fs::path(*written).parent_path();
    require<Error>(folder.empty() || fs::is_directory(folder, ignored),
                   "cannot write {}: there is no folder {}", quote(*written),
                   quote(folder.string()));
  }
  for (const auto& report : {arguments.csv, arguments.json}) {
    if (report) check_holds_text(*report);
  }
}

void check_flags_apply(const std::string& model, const Arguments& arguments) {
  if (!names_artifact(model)) return;
  const auto refuse = [&](std::string_view flag, bool given) {
    require<UsageError>(!given, "{} is for compiling, but {} is compiled already", flag,
                        quote(model));
  };
  refuse("--shape", !arguments.shapes.empty());
  refuse("--dtype", !arguments.dtypes.empty());
  refuse("--keep-input", !arguments.keep_inputs.empty());
  refuse("--state", !arguments.states.empty());
  refuse("--option", !arguments.model_options.empty());
  refuse("--params", arguments.params.has_value());
  refuse("--target", arguments.target.has_value());
  refuse("-O", arguments.opt_level.has_value());
  refuse("--precision", arguments.precision.has_value());
  refuse("--calibration", arguments.calibration.has_value());
  refuse("--fast-math", arguments.fast_math);
}

Model open_model(const std::string& model, const CompileOptions& options) {
  if (names_artifact(model)) return load(model, {options.executor, options.device});
  const Progress progress("compiling");
  return compile(model, options);
}

SizedModel open_sized_model(const Arguments& arguments) {
  const std::string& model = arguments.models.front();
  check_flags_apply(model, arguments);
  SizeValues dims = parse_dims(arguments);
  CompileOptions options = parse_compile_options(arguments);
  if (!names_artifact(model)) options.dims = std::exchange(dims, {});
  return {open_model(model, options), dims};
}

FedModel open_fed_model(const Arguments& arguments) {
  // Before compiling, so that a bad file fails at once.
  const NamedTensors given = arguments.input ? read_npz(*arguments.input) : NamedTensors();
  const auto [model, dims] = open_sized_model(arguments);
  require<UsageError>(!arguments.input || dims.empty(),
                      "--dim has no use here: an artifact takes its sizes from -i");
  return {model, arguments.input ? model.order_inputs(given) : model.sample_inputs(dims)};
}

}  // namespace trivet::cli
