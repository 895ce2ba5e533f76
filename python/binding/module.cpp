// trivet._core: the C++ interface, bare. The `trivet` package gives it defaults, types and docs.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <filesystem>
#include <functional>
#include <span>

#include "digests.h"
#include "driver/cache.h"
#include "driver/compile.h"
#include "driver/source.h"
#include "format/artifact.h"
#include "frontend/redeclare.h"
#include "frontend/unbound.h"
#include "generating.h"
#include "graphs.h"
#include "io/source_files.h"
#include "ir/graph/entries.h"
#include "mxnet_files.h"
#include "onnx_files.h"
#include "options.h"
#include "profiles.h"
#include "running.h"
#include "runtime/exec/text_inputs.h"
#include "support/interrupt.h"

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

using Names = nb::typed<nb::tuple, nb::str, nb::ellipsis>;

Names to_tuple(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(to_str(name));
  return Names(nb::tuple(list));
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

std::reference_wrapper<const Graph> to_source(const Graph& graph) { return graph; }

Model to_source(const Model& model) { return model; }

/// The graph may outlive the call, and so holds on to the bytes.
Graph read_from(const nb::bytes& content, const CompileOptions& options) {
  const auto held = std::make_shared<Tensor>(Arrays().to_tensor("source", content));
  const nb::gil_scoped_release released;
  const Interruptible interruptible(options.poll);
  return read_source(SharedBytes{to_source(content), held}, options);
}

Graph read_from(const Path& path, const CompileOptions& options) {
  const nb::gil_scoped_release released;
  const Interruptible interruptible(options.poll);
  return read_source(path.string(), options);
}

/// With the GIL, so that no thread adds to the graph meanwhile.
Graph read_from(const Graph& graph, const CompileOptions& options) {
  return read_source(graph, options);
}

/// Whether the weights of `source` lie in files or modules, which may change while its graph lives.
bool has_borrowed_weights(const nb::bytes& /*content*/) { return false; }
bool has_borrowed_weights(const Path& path) { return !path.string().starts_with("zoo:"); }
bool has_borrowed_weights(const Graph& /*graph*/) { return true; }

template <class Source>
Graph import_from(const Source& source, const nb::dict& keywords) {
  return watching_sources([&] {
    CompileOptions options = to_compile_options(keywords);
    options.executor = Executor::Graph;  // It may yet be asked for, so a checkpoint must allow it.
    Graph graph = first_entry(read_from(source, options));
    graph.origin.metadata.reset();  // It is for the entry points that are left out.
    if (!has_borrowed_weights(source)) return graph;
    const nb::gil_scoped_release released;
    return redeclare(graph, {}, Elements::Copied);
  });
}

template <class Source>
Model compile_from(const Source& source, const nb::dict& keywords) {
  const CompileOptions options = to_compile_options(keywords);
  return watching_sources([&] {
    Graph graph = [&] {
      const StageTimer timer("import");
      return read_from(source, options);
    }();
    const nb::gil_scoped_release released;
    return compile(std::move(graph), options);
  });
}

template <class Source>
Model load_from(const Source& source, nb::handle executor, nb::handle device) {
  const LoadOptions options{to_executor(executor), to_device_name(device)};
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
  const auto where = to_source(source);
  const Verification found = [&] {
    const nb::gil_scoped_release released;
    return verify_model(where, options, check);
  }();
  nb::list values;
  for (const Comparison& value : found.values)
    values.append(
        nb::make_tuple(to_str(value.name), value.error, value.agrees, value.relative_error));
  nb::list layers;
  for (const auto& [layer, share] : found.layers)
    layers.append(nb::make_tuple(to_str(layer.name), share));
  const nb::object node = found.node ? nb::object(to_str(found.node->name)) : nb::none();
  return nb::make_tuple(values, node, layers, to_str(to_text(found)));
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

nb::dict constants(const Model& model) {
  nb::dict named;
  for (auto& [name, tensor] : model.constants())
    named[name.c_str()] = Arrays().to_array(std::move(tensor), Access::ReadOnly);
  return named;
}

std::optional<nb::bytes> metadata(const Model& model, const std::string& key) {
  const auto found = model.metadata().find(key);
  if (found == model.metadata().end()) return std::nullopt;
  return nb::bytes(found->second.data(), found->second.size());
}

Names weight_names(const Model& model) {
  return to_tuple(read_artifact(model.bytes()).variant.program.frozen_inputs);
}

bool is_optional(const Model& model, const std::string& input) {
  return runtime::is_optional(read_artifact(model.bytes()).variant.program, input);
}

Model with_constants(const Model& model, nb::handle constants) {
  const NamedTensors tensors = Arrays().to_tensors(constants);
  const nb::gil_scoped_release released;
  return model.with_constants(tensors);
}

nb::dict cost(const Model& model, nb::handle dims) {
  const Cost cost = model.cost(to_dims(dims));
  nb::dict figures;
  figures["flops"] = cost.flops;
  figures["arena_bytes"] = cost.arena_bytes;
  figures["weight_bytes"] = model.info().weight_bytes;
  return figures;
}

template <class Runner>
nb::class_<Runner> bind_runner(nb::module_& module, const char* name) {
  return nb::class_<Runner>(module, name)
      .def(nb::init<const Model&>())
      .def("run", &run<Runner>, "inputs"_a.none(),
           nb::sig("def run(self, inputs: collections.abc.Mapping[str, typing.Any]) -> dict[str, "
                   "typing.Any]"),
           "Takes a dict of inputs, and returns a dict of outputs in the model's order.")
      .def("__call__", &call<Runner>,
           nb::sig("def __call__(self, *args: typing.Any, **kwargs: typing.Any) -> typing.Any"),
           "Takes inputs by position or by name. Returns a tuple of outputs, or the only one.");
}

void bind_model(nb::module_& module) {
  bind_runner<Model>(module, "Model")
      .def_prop_ro(
          "device", [](const Model& model) { return device_name(model.info().device); },
          "Where the model runs, such as \"cpu\" or \"cuda:0\".")
      .def_prop_ro(
          "target", [](const Model& model) { return model.info().target; },
          "The one of `targets` that runs here, such as \"cpu:avx2\".")
      .def_prop_ro(
          "targets", [](const Model& model) { return to_tuple(model.info().targets); },
          "All that the model has code for, the best first.")
      .def_prop_ro(
          "entries", [](const Model& model) { return to_tuple(model.info().entries); },
          "The names of the artifact's entry points.")
      .def("prepare", &Model::prepare, nb::call_guard<nb::gil_scoped_release>(),
           "Does now what the first run would: loads the code and the weights, or raises "
           "DeviceError.")
      .def("_inputs", [](const Model& model) { return describe(model.inputs()); })
      .def("_outputs", [](const Model& model) { return describe(model.outputs()); })
      .def("_states", [](const Model& model) { return describe(model.states()); })
      .def("_entry", &Model::entry)
      .def("_entry_name", [](const Model& model) { return model.info().entry; })
      .def("_metadata", &metadata)
      .def("_sample_inputs", &sample_inputs, "dims"_a.none())
      .def("_cost", &cost, "dims"_a.none())
      .def("_operators", [](const Model& model) { return model.info().operators; })
      .def("_weight_names", &weight_names)
      .def("_is_optional", &is_optional)
      .def("_constants", &constants)
      .def("_with_constants", &with_constants, "constants"_a.none())
      .def("_without_constants", &Model::without_constants)
      .def("_with_seed", &Model::with_seed)
      .def("_benchmark", &benchmark)
      .def(
          "_save", [](const Model& model, const Path& path) { model.save(path.string()); },
          nb::call_guard<nb::gil_scoped_release>())
      .def("_bytes", [](const Model& model) {
        return nb::bytes(model.bytes().data(), model.bytes().size());
      });

  bind_runner<Stream>(module, "Stream")
      .def("reset", &Stream::reset, "Goes back to the first state, and frees the memory.");

  nb::class_<BenchmarkResult>(module, "BenchmarkResult")
      .def_ro("results", &BenchmarkResult::results)
      .def_ro("mean", &BenchmarkResult::mean)
      .def_ro("median", &BenchmarkResult::median)
      .def_ro("min", &BenchmarkResult::min)
      .def_ro("std", &BenchmarkResult::std)
      .def_ro("peak_memory", &BenchmarkResult::peak_memory)
      .def_ro("peak_device_memory", &BenchmarkResult::peak_device_memory);
}

template <class Source>
void bind_source(nb::module_& module) {
  module.def("import_model", &import_from<Source>);
  module.def("compile", &compile_from<Source>);
  module.def("verify", &verify_from<Source>);
}

}  // namespace

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // A model that is alive at exit is no leak.
  nb::register_exception_translator(translate);
  bind_model(module);
  bind_generator(module);
  bind_digests(module);
  bind_mxnet(module);
  bind_onnx(module);
  bind_profiles(module);
  bind_graphs(module);
  bind_operators(module);
  // Bytes come first, since they would also pass for a path.
  bind_source<nb::bytes>(module);
  bind_source<Graph>(module);
  bind_source<Path>(module);
  module.def("load", &load_from<nb::bytes>, "source"_a, "executor"_a.none(), "device"_a.none());
  module.def("load", &load_from<Path>, "source"_a, "executor"_a.none(), "device"_a.none());
  module.def("verify", &verify_from<Model>);
  module.def("names_artifact", [](const Path& path) { return names_artifact(path.string()); });
  module.def("set_num_threads", &set_num_threads, "count"_a,
             "Sizes the process's one thread pool. The calling thread counts as one.",
             nb::call_guard<nb::gil_scoped_release>());
  module.def("get_num_threads", &get_num_threads, "The size of the process's thread pool.");
  module.def("zoo_names", &zoo_names);
  module.def("cache_info", [] {
    const auto [hits, misses, entries, bytes, max_bytes] = cache_info();
    return nb::make_tuple(hits, misses, entries, bytes, max_bytes);
  });
  module.def("clear_cache", &clear_cache, "Empties the compile cache, but not its folder.");
  module.def("version", &version);
}

}  // namespace trivet::python
