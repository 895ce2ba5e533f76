#include "options.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <string>

#include "running.h"
#include "support/text.h"

namespace trivet::python {
namespace {

[[noreturn]] void refuse(const std::string& keyword, nb::handle value, const char* expected) {
  throw InputError(keyword + " should be " + expected + ", not " + nb::repr(value).c_str());
}

/// None leaves `field` at its default.
template <class T>
void read(T& field, const char* keyword, nb::handle value, const char* expected) {
  if (!value.is_none() && !nb::try_cast(value, field)) refuse(keyword, value, expected);
}

Precision to_precision(nb::handle name) {
  if (name.is_none()) return Precision::Own;
  if (name.equal(nb::str("fp32"))) return Precision::FP32;
  if (name.equal(nb::str("fp16"))) return Precision::FP16;
  if (name.equal(nb::str("bf16"))) return Precision::BF16;
  if (name.equal(nb::str("int8"))) return Precision::INT8;
  if (name.equal(nb::str("int4"))) return Precision::INT4;
  refuse("precision", name, "'fp32', 'fp16', 'bf16', 'int8' or 'int4'");
}

std::string to_target(nb::handle given) {
  constexpr const char* expected = "a name such as 'cpu' or 'cpu:avx2', or a list of names";
  std::vector<std::string> names{CompileOptions().target};
  if (nb::isinstance<nb::str>(given)) {
    read(names.front(), "target", given, expected);
  } else {
    read(names, "target", given, expected);
  }
  if (names.empty()) refuse("target", given, expected);
  return fmt::to_string(fmt::join(names, ","));
}

NamedTensors on_host(nb::handle mapping) {
  NamedTensors tensors = Arrays().to_tensors(mapping);
  for (auto& [name, tensor] : tensors) tensor = to_device(tensor, {});
  return tensors;
}

/// `samples` is a `trivet._calibration.Samples`, which the caller's options keep alive.
Calibration to_calibration(nb::handle samples) {
  Calibration result{.stacked = on_host(samples.attr("stacked")),
                     .file = nb::cast<std::string>(samples.attr("file"))};
  result.progress = [samples](int64_t done, int64_t total) {
    const nb::gil_scoped_acquire held;
    samples.attr("show")(done, total);
  };
  if (samples.attr("iterator").is_none()) return result;
  result.next = [samples]() -> std::optional<NamedTensors> {
    const nb::gil_scoped_acquire held;
    const nb::object sample = samples.attr("next")();
    if (sample.is_none()) return std::nullopt;
    try {
      return on_host(sample);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      throw InputError(nb::str(error.value()).c_str());
    }
  };
  return result;
}

}  // namespace

CompileOptions to_compile_options(const nb::dict& options) {
  CompileOptions result;
  const auto take = [&](auto& field, const char* keyword, const char* expected) {
    read(field, keyword, options[keyword], expected);
  };
  std::map<std::string, std::string> dtypes;
  take(dtypes, "dtypes", "a dict of input names and element types");
  take(result.shapes, "shapes", "a dict of input names and tuples of numbers or size names");
  take(result.keep_inputs, "keep_inputs", "a list of names");
  take(result.state, "state", "a dict of input names and output names");
  take(result.model_options, "model_options", "a dict of option names and strings or integers");
  take(result.opt_level, "opt_level", "0, 1, 2 or 3");
  take(result.fast_math, "fast_math", "True or False");
  take(result.cache, "cache", "True or False");
  take(result.cache_dir, "cache_dir", "the path of a folder");
  for (const auto& [name, dtype] : dtypes) result.dtypes[name] = parse_dtype(dtype);
  result.target = to_target(options["target"]);
  result.poll = interruptible().poll;
  result.dims = to_dims(options["dims"]);
  result.params = on_host(options["params"]);
  result.precision = to_precision(options["precision"]);
  if (!options["calibration"].is_none())
    result.calibration = to_calibration(options["calibration"]);
  result.executor = to_executor(options["executor"]);
  result.device = to_device_name(options["device"]);
  return result;
}

VerifyOptions to_verify_options(const nb::dict& options) {
  VerifyOptions result;
  if (!options["inputs"].is_none()) result.inputs = on_host(options["inputs"]);
  if (!options["expected"].is_none()) result.expected = on_host(options["expected"]);
  read(result.tolerance.rtol, "rtol", options["rtol"], "a number");
  read(result.tolerance.atol, "atol", options["atol"], "a number");
  return result;
}

Executor to_executor(nb::handle name) {
  if (name.equal(nb::str("auto"))) return Executor::Auto;
  if (name.equal(nb::str("graph"))) return Executor::Graph;
  if (name.equal(nb::str("vm"))) return Executor::VM;
  refuse("executor", name, "'auto', 'graph' or 'vm'");
}

std::string to_device_name(nb::handle name) {
  std::string device;
  read(device, "device", name, "a name such as 'cuda:1'");
  return device;
}

SizeValues to_dims(nb::handle dims) {
  SizeValues values;
  read(values, "dims", dims, "a dict of size names and integers");
  return values;
}

}  // namespace trivet::python
