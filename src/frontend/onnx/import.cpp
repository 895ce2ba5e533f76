#include "frontend/onnx/import.h"

#include <algorithm>
#include <set>

#include "frontend/declarations.h"
#include "frontend/onnx/operators.h"
#include "frontend/onnx/refusals.h"
#include "frontend/onnx/scope.h"

namespace trivet::onnx {
namespace {

/// The element type of an input or output, if the model gives it.
std::optional<DType> declared_dtype(const ValueInfoProto& info) {
  require(info.is_tensor, "only tensors are supported, not sequences, maps or optionals");
  return info.element_type == 0 ? std::nullopt : std::optional(to_dtype(info.element_type));
}

class Importer {
 public:
  Importer(const ModelProto& proto, int64_t opset, TensorReader tensors)
      : model_{proto, std::move(tensors)}, scope_(model_, graph_, opset) {}

  Graph import(const CompileOptions& options, const std::vector<std::string>& inner_values) && {
    const GraphProto& proto = model_.proto.graph;
    require(!proto.has_sparse_initializers, "sparse initializers are not supported");
    require(!proto.outputs.empty(), "the model has no outputs");
    Refusals refusals(model_.proto);
    refusals.attempt([&] { declare(proto, options); });
    for (const NodeProto& node : proto.nodes) {
      ++graph_.origin.operators[std::string(node.op)];
      refusals.attempt(node, [&] { scope_.convert(node); });
    }
    refusals.throw_if_any();
    graph_.set_source({});
    for (const ValueInfoProto& output : proto.outputs) {
      at("output " + quote(output.name), [&] { add_output(output); });
    }
    for (const std::string& name : inner_values) {
      if (scope_.defines(name)) at(quote(name), [&] { add_output({name}); });
    }
    return std::move(graph_);
  }

 private:
  /// An input that has an initializer is a weight.
  std::vector<DeclaredInput> true_inputs(const GraphProto& proto) {
    std::set<std::string_view> weights;
    for (const TensorProto& initializer : proto.initializers) weights.insert(initializer.name);
    std::vector<DeclaredInput> inputs;
    for (const ValueInfoProto& info : proto.inputs) {
      const std::string name(info.name);
      if (weights.contains(name)) continue;
      at("input " + quote(name),
         [&] { inputs.push_back({name, declared_dtype(info), info.shape}); });
    }
    return inputs;
  }

  void declare(const GraphProto& proto, const CompileOptions& options) {
    const std::vector<DeclaredInput> inputs = true_inputs(proto);
    // Before any node can ask for an input to be bound, which would be in vain.
    for (const ValueInfoProto& output : proto.outputs)
      at("output " + quote(output.name), [&] { declared_dtype(output); });
    Declarations declarations(graph_, options, inputs);
    for (const DeclaredInput& input : inputs)
      scope_.define(input.name, declarations.input(input.name));
    for (const TensorProto& initializer : proto.initializers) {
      const std::string name(initializer.name);
      graph_.set_source({name, "initializer"});
      const auto add = [&](const Constant& value) { return declarations.weight(name, value); };
      at("initializer " + quote(name),
         [&] { scope_.define(name, model_.tensors.read(initializer, add)); });
    }
    declarations.finish();
  }

  /// A declared shape is not checked: the options may have changed it, and exporters get it wrong.
  void add_output(const ValueInfoProto& info) {
    const std::optional<DType> declared = declared_dtype(info);
    const Value value = scope_.find(info.name).tensor();
    const DType dtype = declared.value_or(value.dtype());
    require(dtype == value.dtype(), "it is declared as {}, but comes out as {}", dtype,
            value.type());
    graph_.output(std::string(info.name), value);
  }

  ModelState model_;
  Graph graph_;
  Scope scope_;
};

}  // namespace
}  // namespace trivet::onnx

namespace trivet {

Graph import_onnx(const SharedBytes& model, const std::string& path, const CompileOptions& options,
                  const std::vector<std::string>& inner_values) {
  const onnx::ModelProto proto =
      onnx::parse_model(model.bytes, path.empty() ? "the given data" : quote(path));
  // A model of another domain alone names no opset, and its operators are what to report.
  if (!proto.opset) onnx::Refusals(proto).throw_if_any();
  const auto is_standard = [](const onnx::NodeProto& node) { return node.domain.empty(); };
  require(proto.opset ||
              (!proto.graph.nodes.empty() && std::ranges::none_of(proto.graph.nodes, is_standard)),
          "the model names no ONNX opset: it is cut off or damaged");
  return onnx::Importer(proto, onnx::checked_opset(proto.opset.value_or(onnx::newest_opset)),
                        {model, path})
      .import(options, inner_values);
}

}  // namespace trivet
