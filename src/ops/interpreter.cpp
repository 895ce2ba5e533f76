#include "ops/interpreter.h"

#include <array>

#include "expr/shape.h"

namespace trivet {
namespace {

using Kind = ExprNode::Kind;

class Interpreter {
 public:
  Interpreter(const Node& node, const std::vector<Tensor>& operands, Bindings sizes)
      : node_(node), operands_(operands), bindings_(std::move(sizes)) {}

  Tensor run() {
    const Definition& definition = *node_.definition;
    std::vector<int64_t> shape;
    for (const Dim& size : definition.type.shape) shape.push_back(evaluate(size, bindings_));
    Tensor result(definition.type.dtype, shape);
    int64_t position = 0;
    for_each(definition.index, definition.type.shape, 0,
             [&] { write_element(result, position++, value(*definition.body)); });
    return result;
  }

 private:
  /// Calls `body` for each value of the variables from `first` on, in row-major order.
  void for_each(const Dims& variables, const Dims& extents, size_t first,
                const std::function<void()>& body) {
    if (first == variables.size()) {
      body();
      return;
    }
    const int64_t extent = evaluate(extents[first], bindings_);
    for (int64_t i = 0; i < extent; ++i) {
      bindings_.emplace_back(variables[first], i);
      for_each(variables, extents, first + 1, body);
      bindings_.pop_back();
    }
  }

  Scalar value(const ExprNode& e) {
    switch (e.kind) {
      case Kind::Constant: return e.constant;
      case Kind::Size: return {DType::I64, evaluate(e.dims[0], bindings_), 0};
      case Kind::Load: return load(e);
      case Kind::Apply: return apply(e);
      case Kind::Cast: return convert(value(*e.args[0]), e.dtype);
      case Kind::Guard: return guard(e);
      case Kind::Lookup: return lookup(e);
      case Kind::Reduce: return reduce(e);
    }
    bug("unknown expression");
  }

  Scalar load(const ExprNode& e) {
    const Tensor& tensor = operands_[e.operand];
    int64_t position = 0;
    for (size_t axis = 0; axis < e.dims.size(); ++axis) {
      const int64_t i = evaluate(e.dims[axis], bindings_);
      invariant(i >= 0 && i < tensor.shape()[axis], "a definition reads outside its operand");
      position = position * tensor.shape()[axis] + i;
    }
    return read_element(tensor, position);
  }

  Scalar apply(const ExprNode& e) {
    std::array<Scalar, 3> args;
    for (size_t i = 0; i < e.args.size(); ++i) args.at(i) = value(*e.args[i]);
    return compute(e.op, std::span(args).first(e.args.size()));
  }

  Scalar guard(const ExprNode& e) {
    for (const Dim& condition : e.dims) {
      if (evaluate(condition, bindings_) < 0) return value(*e.args[1]);
    }
    return value(*e.args[0]);
  }

  Scalar lookup(const ExprNode& e) {
    const int64_t i = value(*e.args[0]).integer;
    const int64_t extent = evaluate(e.extents[0], bindings_);
    require<InputError>(i >= -extent && i < extent,
                        "{}: index {} is out of range for an axis of {}", node_.source, i, extent);
    bindings_.emplace_back(e.dims[0], i < 0 ? i + extent : i);
    const Scalar result = value(*e.args[1]);
    bindings_.pop_back();
    return result;
  }

  Scalar reduce(const ExprNode& e) {
    // Totals are kept in double, so that the oracle's own rounding does not matter.
    const DType wide = is_float(e.dtype) ? DType::F64 : e.dtype;
    Scalar total = identity(e.op, wide);
    for_each(e.dims, e.extents, 0,
             [&] { total = compute(e.op, std::array{total, convert(value(*e.args[0]), wide)}); });
    return convert(total, e.dtype);
  }

  const Node& node_;
  const std::vector<Tensor>& operands_;
  Bindings bindings_;
};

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
  for (const auto& [rule, source] : graph.checks()) {
    if (evaluate(rule.condition, sizes) >= 0) continue;
    SizeRule broken{0, rule.rule};
    for (const Dim& value : rule.values) broken.values.emplace_back(evaluate(value, sizes));
    fail<InputError>("{}: {}", source, broken);
  }
  return sizes;
}

}  // namespace

Tensor interpret(const Node& node, const std::vector<Tensor>& operands, const Bindings& sizes) {
  if (node.is(prim::constant)) return node.constant.load();
  return Interpreter(node, operands, sizes).run();
}

std::vector<Tensor> interpret(const Graph& graph, const std::vector<Tensor>& inputs) {
  const Bindings sizes = bind_sizes(graph, inputs);
  std::vector<Tensor> values(graph.nodes().size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i].value->id] = inputs[i];
  for (const Node& node : graph.nodes()) {
    if (node.is(prim::input)) continue;
    std::vector<Tensor> operands;
    for (const Value operand : node.operands) operands.push_back(values[operand->id]);
    values[node.id] = interpret(node, operands, sizes);
  }
  std::vector<Tensor> outputs;
  for (const NamedValue& output : graph.outputs()) outputs.push_back(values[output.value->id]);
  return outputs;
}

bool is_small_and_static(const Node& node) {
  if (node.role == Role::Leaf) return false;
  for (const auto& [name, values] : node.attributes) {
    if (!constants(values)) return false;
  }
  Dim work = product(node.definition->type.shape);
  if (!proves_le(work, max_folded_elements) || !constants(node.definition->type.shape))
    return false;
  expr::walk(node.definition->body, [&](const ExprNode& e) {
    if (e.kind == Kind::Reduce) work = work * product(e.extents);
  });
  return work.is_constant() && work.value() <= 16 * max_folded_elements;
}

}  // namespace trivet
