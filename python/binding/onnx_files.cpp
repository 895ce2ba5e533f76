#include "onnx_files.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <filesystem>
#include <set>

#include "frontend/onnx/operators.h"
#include "io/source_files.h"

namespace trivet::python {
namespace {

nb::tuple describe(const onnx::ValueInfoProto& value) {
  return nb::make_tuple(to_str(value.name), value.element_type, value.shape);
}

nb::dict describe_metadata(const onnx::ModelProto& model) {
  nb::dict properties;
  for (const auto& [key, value] : model.about.properties) properties[to_str(key)] = to_str(value);
  nb::dict metadata;
  metadata["custom_metadata_map"] = properties;
  metadata["description"] = to_str(model.about.description);
  metadata["domain"] = to_str(model.about.domain);
  metadata["graph_description"] = to_str(model.graph.description);
  metadata["graph_name"] = to_str(model.graph.name);
  metadata["producer_name"] = to_str(model.about.producer);
  metadata["version"] = model.about.version;
  return metadata;
}

/// The inputs, the weights that are listed as inputs, the outputs, the metadata, and the files
/// of the weights that lie outside.
nb::tuple describe(std::span<const std::byte> content, std::string_view what) {
  const onnx::ModelProto model = onnx::parse_model(content, what);
  std::set<std::string_view> weight_names;
  nb::set files;
  for (const onnx::TensorProto& weight : model.graph.initializers) {
    weight_names.insert(weight.name);
    if (!weight.location.empty()) files.add(to_str(weight.location));
  }
  nb::list inputs;
  nb::list weights;
  nb::list outputs;
  for (const onnx::ValueInfoProto& input : model.graph.inputs)
    (weight_names.contains(input.name) ? weights : inputs).append(describe(input));
  for (const onnx::ValueInfoProto& output : model.graph.outputs) outputs.append(describe(output));
  return nb::make_tuple(inputs, weights, outputs, describe_metadata(model), files);
}

nb::dict operators() {
  nb::dict limits;
  for (const auto& [domain, rows] : onnx::all_operators()) {
    const std::string prefix = domain.empty() ? "" : std::string(domain) + ".";
    for (const auto& [name, row] : rows)
      limits[to_str(prefix + std::string(name))] = to_str(row.limits);
  }
  return limits;
}

}  // namespace

void bind_onnx(nb::module_& module) {
  // Bytes come first, since they would also pass for a path.
  module.def("describe_onnx", [](const nb::bytes& content) {
    return describe({static_cast<const std::byte*>(content.data()), content.size()},
                    "the given data");
  });
  module.def("describe_onnx", [](const std::filesystem::path& path) {
    return watching_sources(
        [&] { return describe(read_source_file(path.string()).bytes, quote(path.string())); });
  });
  module.def("onnx_operators", &operators);
  module.attr("onnx_opsets") = nb::make_tuple(onnx::oldest_opset, onnx::newest_opset);
}

}  // namespace trivet::python
