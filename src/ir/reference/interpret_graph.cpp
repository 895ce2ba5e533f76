// The part of the reference interpreter that walks whole graphs, with their control flow.
#include <algorithm>

#include "ir/expr/shape.h"
#include "ir/primitives/control.h"
#include "ir/reference/interpreter.h"

namespace trivet {
namespace {

using Tensors = std::vector<Tensor>;

Bindings bind_sizes(const Graph& graph, const std::vector<Tensor>& inputs) {
  require<InputError>(inputs.size() == graph.inputs().size(), "the model takes {} inputs, not {}",
                      graph.inputs().size(), inputs.size());
  Bindings sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, value] = graph.inputs()[i];
    const TensorType given{inputs[i].dtype(), to_dims(inputs[i].shape())};
    if (given.shape.size() == value.shape().size()) {
      const Bindings found = pair_up(value.shape(), given.shape);
      sizes.insert(sizes.begin(), found.begin(), found.end());
    }
    require<InputError>(given == TensorType{value.dtype(), substitute(value.shape(), sizes)},
                        "input {} must be {}, not {}", quote(name), value.type(), given);
  }
  return sizes;
}

class GraphInterpreter {
 public:
  GraphInterpreter(Bindings sizes, ForEach for_each)
      : sizes_(std::move(sizes)), for_each_(for_each) {}

  Tensors run(const Graph& graph, const Tensors& inputs, const Observer& observe = {}) {
    std::map<size_t, std::vector<DimCheck>> checks = checks_by_place(graph);
    std::vector<int> uses = count_uses(graph);
    std::vector<Tensors> values(graph.nodes().size());
    for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i].value->id] = {inputs[i]};
    for (const DimCheck& check : checks[0]) enforce(check);
    for (const Node& node : graph.nodes()) {
      if (node.is(prim::input)) continue;
      Tensors operands;
      for (const Value operand : node.operands) {
        Tensors& held = values[operand->id];
        operands.insert(operands.end(), held.begin(), held.end());
        if (--uses[operand->id] == 0) held.clear();
      }
      values[node.id] = run_node(node, operands);
      for (const DimCheck& check : checks[node.id + 1]) enforce(check);
      if (observe && !node.is_control()) observe(node, values[node.id][0]);
    }
    Tensors outputs;
    for (const NamedValue& output : graph.outputs()) outputs.push_back(values[output.value->id][0]);
    return outputs;
  }

 private:
  Tensors run_node(const Node& node, const Tensors& operands) {
    if (node.is(prim::branch)) return run_branch(node, operands);
    if (node.is(prim::loop)) return run_loop(node, operands);
    if (node.is(prim::result)) return {operands[node.as<attr::Result>().index]};
    if (!node.is(prim::read_size)) return {interpret(node, operands, sizes_, for_each_)};
    const Scalar element = read_element(operands[0], node.as<attr::ReadSize>().position);
    const double count =
        convert(element, DType::F64).real * (node.as<attr::ReadSize>().sign == 1 ? 1 : -1);
    set(node.defines()[0], static_cast<int64_t>(std::clamp<double>(count, 0, max_dim)));
    return {};
  }

  Tensors run_branch(const Node& node, const Tensors& operands) {
    const bool taken = value(node.as<attr::Branch>().condition) > 0;
    const Graph& region = *node.regions[taken ? 0 : 1];
    const auto first = taken ? operands.begin() : operands.end() - std::ssize(region.inputs());
    Tensors results = run(region, {first, first + std::ssize(region.inputs())});
    for (size_t i = 0; i < results.size(); ++i) {
      take_dims(node, node.definition->results[i].shape, results[i]);
    }
    return results;
  }

  Tensors run_loop(const Node& node, Tensors operands) {
    const std::vector<TensorType>& types = node.definition->results;
    const size_t carried = node.as<attr::Loop>().carried;
    for (const Dim& symbol : node.defines()) set(symbol, 0);
    std::vector<Tensors> rows(types.size());
    bool again = true;
    for (int64_t done = 0;; ++done) {
      set(node.defines()[0], done);
      for (size_t i = 0; i < carried; ++i) take_dims(node, types[i].shape, operands[i]);
      if (!again || done >= value(node.as<attr::Loop>().count)) break;
      const Tensors results = run(*node.regions[0], operands);
      again = value(node.as<attr::Loop>().again) > 0;
      for (const DimRule& rule : row_rules(node)) enforce({rule, node.source});
      std::copy_n(results.begin(), carried, operands.begin());
      for (size_t i = carried; i < results.size(); ++i) {
        take_dims(node, part(types[i].shape, 1), results[i]);
        rows[i].push_back(results[i]);
      }
    }
    operands.resize(carried);
    for (size_t i = carried; i < types.size(); ++i) operands.push_back(stack(types[i], rows[i]));
    return operands;
  }

  Tensor stack(const TensorType& type, const Tensors& rows) const {
    std::vector<int64_t> shape;
    for (const Dim& size : type.shape) shape.push_back(value(size));
    Tensor stacked(type.dtype, shape);
    auto* to = static_cast<std::byte*>(stacked.data());
    for (const Tensor& row : rows) {
      to = std::copy_n(static_cast<const std::byte*>(row.data()), row.bytes(), to);
    }
    return stacked;
  }

  void enforce(const DimCheck& check) const {
    if (value(check.rule.condition) >= 0) return;
    DimRule broken{0, check.rule.rule};
    for (const Dim& shown : check.rule.values) broken.values.emplace_back(value(shown));
    fail<InputError>("{}: {}", check.source, broken);
  }

  /// Gives each size in `shape` that `node` defines the value that it has in `actual`.
  void take_dims(const Node& node, const Dims& shape, const Tensor& actual) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (defines(node, shape[axis])) set(shape[axis], actual.shape()[axis]);
    }
  }

  void set(const Dim& symbol, int64_t number) {
    std::erase_if(sizes_, [&](const auto& pair) { return pair.first == symbol; });
    sizes_.emplace_back(symbol, number);
  }

  int64_t value(const Dim& size) const { return evaluate(size, sizes_); }

  Bindings sizes_;
  ForEach for_each_;
};

}  // namespace

Tensors interpret(const Graph& graph, const Tensors& inputs, const Observer& observe,
                  ForEach for_each) {
  return GraphInterpreter(bind_sizes(graph, inputs), for_each).run(graph, inputs, observe);
}

}  // namespace trivet
