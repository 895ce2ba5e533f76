#include "frontend/onnx/import.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "frontend/declarations.h"
#include "frontend/onnx/operators.h"
#include "frontend/onnx/tensors.h"

namespace trivet::onnx {
namespace {

Converter find_converter(const NodeProto& node) {
  if (!node.domain.empty()) return nullptr;
  const auto row = all_operators().find(node.op);
  return row == all_operators().end() ? nullptr : row->second.convert;
}

/// A node need not have a name, but its outputs do.
std::string name_of(const NodeProto& node) {
  return std::string(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

void check_operators(const GraphProto& graph) {
  std::map<std::string, std::vector<std::string>> nodes_by_operator;
  for (const NodeProto& node : graph.nodes) {
    if (find_converter(node) != nullptr) continue;
    const std::string op =
        fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op);
    nodes_by_operator[op].push_back(name_of(node));
  }
  std::string lines;
  for (const auto& [op, nodes] : nodes_by_operator) {
    lines += fmt::format("\n  {} in node{} {}", quote(op), nodes.size() == 1 ? "" : "s",
                         list_names(nodes));
  }
  require(lines.empty(), "the model uses operators that are not supported:{}", lines);
}

int64_t checked_opset(const ModelProto& model) {
  require(model.opset.has_value(), "the model names no ONNX opset: it is cut off or damaged");
  require(*model.opset >= oldest_opset && *model.opset <= newest_opset,
          "the model has opset {}, and only {} to {} are supported; onnx.version_converter can "
          "convert it",
          *model.opset, oldest_opset, newest_opset);
  return *model.opset;
}

/// Does `work`, and puts `place` before the message of a ModelError that it throws.
void at(const std::string& place, const auto& work) {
  try {
    work();
  } catch (const ModelError& error) {
    fail("{}: {}", place, error.what());
  }
}

/// The element type of an input or output, if the model gives it.
std::optional<DType> declared_dtype(const ValueInfoProto& info) {
  require(info.is_tensor, "only tensors are supported, not sequences, maps or optionals");
  return info.element_type == 0 ? std::nullopt : std::optional(to_dtype(info.element_type));
}

class Importer {
 public:
  Importer(int64_t opset, TensorReader tensors) : opset_(opset), tensors_(std::move(tensors)) {}

  Graph import(const GraphProto& proto, const CompileOptions& options) && {
    require(!proto.has_sparse_initializers, "sparse initializers are not supported");
    require(!proto.outputs.empty(), "the model has no outputs");
    declare(proto, options);
    for (const NodeProto& node : proto.nodes) {
      const Source source{name_of(node), std::string(node.op)};
      graph_.set_source(source);
      ++graph_.origin.operators[source.op];
      at(to_text(source), [&] { convert(node); });
    }
    graph_.set_source({});
    for (const ValueInfoProto& output : proto.outputs) {
      at("output " + quote(output.name), [&] { add_output(output); });
    }
    return std::move(graph_);
  }

 private:
  /// An input that has an initializer is a weight.
  std::vector<DeclaredInput> true_inputs(const GraphProto& proto, const CompileOptions& options) {
    std::set<std::string_view> weights;
    for (const TensorProto& initializer : proto.initializers) weights.insert(initializer.name);
    std::vector<DeclaredInput> inputs;
    for (const ValueInfoProto& info : proto.inputs) {
      const std::string name(info.name);
      if (!weights.contains(name)) {
        at("input " + quote(name),
           [&] { inputs.push_back({name, declared_dtype(info), info.shape}); });
      } else if (std::ranges::count(options.keep_inputs, name) == 0) {
        graph_.origin.frozen_inputs.push_back(name);
      }
    }
    return inputs;
  }

  void declare(const GraphProto& proto, const CompileOptions& options) {
    const std::vector<DeclaredInput> inputs = true_inputs(proto, options);
    Declarations declarations(graph_, options, inputs);
    for (const DeclaredInput& input : inputs) define(input.name, declarations.input(input.name));
    for (const TensorProto& initializer : proto.initializers) {
      const std::string name(initializer.name);
      graph_.set_source({name, "initializer"});
      at("initializer " + quote(name),
         [&] { define(name, declarations.weight(name, tensors_.read(initializer))); });
    }
    declarations.finish();
  }

  void convert(const NodeProto& node) {
    Values inputs;
    for (const std::string_view name : node.inputs) {
      inputs.push_back(name.empty() ? Value() : find(name));
    }
    NodeReader reader(node, std::move(inputs), opset_, graph_, tensors_);
    const Values results = find_converter(node)(reader);
    reader.finish();
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      require(i < results.size(), "output {} ({}) is not supported", i, quote(node.outputs[i]));
      define(node.outputs[i], reader.rounded(results[i]));
    }
  }

  /// A declared shape is not checked: the options may have changed it, and exporters get it wrong.
  void add_output(const ValueInfoProto& info) {
    const Value value = find(info.name);
    const DType dtype = declared_dtype(info).value_or(value.dtype());
    require(dtype == value.dtype(), "it is declared as {}, but comes out as {}", dtype,
            value.type());
    graph_.output(std::string(info.name), value);
  }

  void define(std::string_view name, Value value) {
    require(values_.emplace(name, value).second, "{} is defined twice", quote(name));
  }

  Value find(std::string_view name) const {
    const auto found = values_.find(std::string(name));
    require(found != values_.end(),
            "{} is not an input, an initializer or an earlier node's output", quote(name));
    return found->second;
  }

  int64_t opset_;
  TensorReader tensors_;
  Graph graph_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace
}  // namespace trivet::onnx

namespace trivet {

Graph import_onnx(const SharedBytes& model, const std::string& path,
                  const CompileOptions& options) {
  const onnx::ModelProto proto =
      onnx::parse_model(model.bytes, path.empty() ? "the given data" : quote(path));
  onnx::check_operators(proto.graph);
  return onnx::Importer(onnx::checked_opset(proto), {model, path}).import(proto.graph, options);
}

}  // namespace trivet
