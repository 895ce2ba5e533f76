#include "cli/arguments.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "cli/progress.h"
#include "driver/cache.h"
#include "frontend/mxnet/params.h"
#include "support/error.h"

namespace trivet::cli {
namespace {

/// One NAME=VALUE, given to `flag`.
struct Setting {
  std::string_view flag;
  std::string_view example;
  std::string_view text;

  /// A name from a model may hold an "=" of its own.
  std::string name() const { return std::string(text.substr(0, text.rfind('='))); }
  std::string_view value() const { return text.substr(text.rfind('=') + 1); }

  void expect(bool holds) const {
    require<UsageError>(holds, "{} {} is not of the form {}", flag, quote(text), example);
  }

  int64_t number(std::string_view digits) const {
    int64_t result = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), result);
    expect(error == std::errc() && end == digits.end() && result >= 0);
    return result;
  }
};

std::vector<Setting> settings(std::string_view flag, std::string_view example,
                              const std::vector<std::string>& texts) {
  std::vector<Setting> all;
  for (const std::string& text : texts) {
    const Setting setting{flag, example, text};
    setting.expect(text.find('=', 1) != std::string::npos);
    require<UsageError>(std::ranges::count(all, setting.name(), &Setting::name) == 0,
                        "{} names {} twice", flag, quote(setting.name()));
    all.push_back(setting);
  }
  return all;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

/// Commas may stand for the x, for the sake of names like "max_length".
std::vector<Size> parse_shape(const Setting& setting) {
  const std::string_view text = setting.value();
  std::vector<Size> shape;
  if (text.empty()) return shape;
  for (const std::string_view size : split(text, text.find(',') != std::string::npos ? ',' : 'x')) {
    if (!size.empty() && (std::isalpha(static_cast<unsigned char>(size[0])) || size[0] == '_')) {
      shape.emplace_back(std::string(size));
    } else {
      shape.emplace_back(setting.number(size));
    }
  }
  return shape;
}

DType parse_type(const Setting& setting) {
  try {
    return parse_dtype(setting.value());
  } catch (const InputError& error) {
    fail<UsageError>("{}: {}", setting.flag, error.what());
  }
}

}  // namespace

std::vector<Sweep> parse_sweeps(const Arguments& arguments) {
  std::vector<Sweep> sweeps;
  for (const Setting& setting : settings("--dim", "batch=1", arguments.dims)) {
    Sweep& sweep = sweeps.emplace_back(Sweep{setting.name()});
    for (const std::string_view value : split(setting.value(), ',')) {
      sweep.values.push_back(setting.number(value));
    }
  }
  return sweeps;
}

SizeValues parse_dims(const Arguments& arguments) {
  SizeValues dims;
  for (const auto& [name, values] : parse_sweeps(arguments)) {
    require<UsageError>(values.size() == 1, "--dim gives {} several values: only bench sweeps",
                        quote(name));
    dims[name] = values.front();
  }
  return dims;
}

CompileOptions parse_compile_options(const Arguments& arguments) {
  CompileOptions options{.keep_inputs = arguments.keep_inputs, .executor = arguments.executor};
  for (const Setting& setting :
       settings("--shape", "data=1x3x224x224 or ids=batch,128", arguments.shapes)) {
    options.shapes[setting.name()] = parse_shape(setting);
  }
  for (const Setting& setting : settings("--dtype", "data=int32", arguments.dtypes)) {
    options.dtypes[setting.name()] = parse_type(setting);
  }
  for (const Setting& setting : settings("--option", "layout=TN", arguments.model_options)) {
    options.model_options[setting.name()] = setting.value();
  }
  for (const Setting& setting : settings("--state", "past=present", arguments.states)) {
    options.state[setting.name()] = setting.value();
  }
  if (arguments.params) options.params = mxnet::read_params(*arguments.params);
  options.target = arguments.target.value_or(options.target);
  options.device = arguments.device.value_or(options.device);
  options.opt_level = arguments.opt_level.value_or(options.opt_level);
  options.precision = arguments.precision.value_or(options.precision);
  if (arguments.calibration)
    options.calibration = {.file = *arguments.calibration, .progress = show_calibration};
  options.fast_math = arguments.fast_math;
  options.cache = !cache_folder(options).empty();  // A command compiles nothing twice.
  return options;
}

}  // namespace trivet::cli
