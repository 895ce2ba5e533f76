// trivet._core: the C++ interface, bare. The `trivet` package gives it defaults, types and docs.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <filesystem>
#include <span>

#include "driver/source.h"
#include "frontend/unbound.h"
#include "onnx_files.h"
#include "options.h"
#include "profiles.h"
#include "running.h"

namespace trivet::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

nb::object to_exception(const char* type, const Error& error) {
  return nb::module_::import_("trivet._errors").attr(type)(to_str(error.what()));
}

void set_error(const nb::object& exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

nb::tuple to_tuple(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(to_str(name));
  return nb::tuple(list);
}

/// What this lets through goes to nanobind, which makes std::bad_alloc a MemoryError.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const FileError& error) {
    // OSError picks its subclass by the code.
    PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code(), to_str(error.what())).ptr());
  } catch (const UnboundError& error) {
    const nb::object exception = to_exception("ModelError", error);
    exception.attr("_unbound_inputs") = to_tuple(error.inputs);
    exception.attr("_unbound_sizes") = to_tuple(error.sizes);
    set_error(exception);
  } catch (const ModelError& error) {
    set_error(to_exception("ModelError", error));
  } catch (const InputError& error) {
    set_error(to_exception("InputError", error));
  } catch (const DeviceError& error) {
    set_error(to_exception("DeviceError", error));
  } catch (const Error& error) {
    set_error(to_exception("InternalError", error));
  }
}

std::span<const std::byte> to_source(const nb::bytes& content) {
  return {static_cast<const std::byte*>(content.data()), content.size()};
}

std::string to_source(const Path& path) { return path.string(); }

template <class Source>
Model compile_from(const Source& source, const nb::dict& keywords) {
  const CompileOptions options = to_compile_options(keywords);
  const auto where = to_source(source);
  const nb::gil_scoped_release released;
  return compile(where, options);
}

template <class Source>
Model load_from(const Source& source, nb::handle executor, nb::handle device) {
  const LoadOptions options{.executor = to_executor(executor), .device = to_device_name(device)};
  const auto where = to_source(source);
  const nb::gil_scoped_release released;
  return load(where, options);
}

/// Each value's name, error and verdict; the first node that differs; and the report.
template <class Source>
nb::tuple verify_from(const Source& source, const nb::dict& keywords, const nb::dict& checks) {
  const CompileOptions options = to_compile_options(keywords);
  VerifyOptions check = to_verify_options(checks);
  check.run = interruptible();
  const Verification found = [&, where = to_source(source)] {
    const nb::gil_scoped_release released;
    return verify_model(where, options, check);
  }();
  nb::list values;
  for (const Comparison& value : found.values)
    values.append(nb::make_tuple(to_str(value.name), value.error, value.agrees));
  const nb::object node = found.node ? nb::object(to_str(found.node->name)) : nb::none();
  return nb::make_tuple(values, node, to_str(to_text(found)));
}

nb::list describe(const std::vector<TensorInfo>& tensors) {
  nb::list rows;
  for (const TensorInfo& tensor : tensors) {
    rows.append(nb::make_tuple(tensor.name, dtype_name(tensor.dtype), tensor.shape));
  }
  return rows;
}

nb::dict sample_inputs(const Model& model, nb::handle dims) {
  const std::vector<Tensor> tensors = model.sample_inputs(to_dims(dims));
  nb::dict named;
  for (size_t i = 0; i < tensors.size(); ++i) {
    named[model.inputs()[i].name.c_str()] = Arrays().to_array(tensors[i]);
  }
  return named;
}

nb::dict cost(const Model& model, nb::handle dims) {
  const Cost cost = model.cost(to_dims(dims));
  nb::dict figures;
  figures["flops"] = cost.flops;
  figures["arena_bytes"] = cost.arena_bytes;
  figures["weight_bytes"] = model.info().weight_bytes;
  return figures;
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def(nb::init<const Model&>())
      .def("run", &run, "inputs"_a.none(),
           "Takes a dict of inputs, and returns a dict of outputs in the model's order.")
      .def("__call__", &call,
           "Takes inputs by position or by name. Returns a tuple of outputs, or the only one.")
      .def_prop_ro(
          "device", [](const Model& model) { return device_name(model.info().device); },
          "Where the model runs: \"cpu\", or such as \"cuda:0\".")
      .def("_inputs", [](const Model& model) { return describe(model.inputs()); })
      .def("_outputs", [](const Model& model) { return describe(model.outputs()); })
      .def("_sample_inputs", &sample_inputs, "dims"_a.none())
      .def("_cost", &cost, "dims"_a.none())
      .def("_benchmark", &benchmark)
      .def(
          "_save", [](const Model& model, const Path& path) { model.save(path.string()); },
          nb::call_guard<nb::gil_scoped_release>())
      .def("_bytes", [](const Model& model) {
        return nb::bytes(model.bytes().data(), model.bytes().size());
      });

  nb::class_<BenchmarkResult>(module, "BenchmarkResult")
      .def_ro("results", &BenchmarkResult::results)
      .def_ro("mean", &BenchmarkResult::mean)
      .def_ro("median", &BenchmarkResult::median)
      .def_ro("min", &BenchmarkResult::min)
      .def_ro("std", &BenchmarkResult::std)
      .def_ro("peak_memory", &BenchmarkResult::peak_memory)
      .def_ro("peak_device_memory", &BenchmarkResult::peak_device_memory);
}

}  // namespace

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // A model that is alive at exit is no leak.
  nb::register_exception_translator(translate);
  bind_model(module);
  bind_onnx(module);
  bind_profiles(module);
  // Bytes come first, since they would also pass for a path.
  module.def("compile", &compile_from<nb::bytes>);
  module.def("compile", &compile_from<Path>);
  module.def("load", &load_from<nb::bytes>, "source"_a, "executor"_a.none(), "device"_a.none());
  module.def("load", &load_from<Path>, "source"_a, "executor"_a.none(), "device"_a.none());
  module.def("verify", &verify_from<nb::bytes>);
  module.def("verify", &verify_from<Path>);
  module.def("set_num_threads", &set_num_threads, "count"_a,
             "Sizes the process's one thread pool. The calling thread counts as one.",
             nb::call_guard<nb::gil_scoped_release>());
  module.def("get_num_threads", &get_num_threads, "The size of the process's thread pool.");
  module.def("zoo_names", &zoo_names);
  module.def("check_source", [](const std::string& source, const nb::dict& keywords) {
    read_source(source, to_compile_options(keywords));
  });
  module.def("version", &version);
}

}  // namespace trivet::python
