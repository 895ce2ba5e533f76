#include "ir/reference/interpreter.h"

#include <algorithm>
#include <array>

#include "ir/expr/formula.h"
#include "ir/expr/shape.h"

namespace trivet {
namespace {

using Kind = ExprNode::Kind;

/// An expression at given sizes, with its Dims made into formulas.
struct Resolved {
  Resolved(const ExprNode& e, const Bindings& sizes, Slots& slots) : node(&e) {
    const bool binds = e.kind == Kind::Lookup || e.kind == Kind::Reduce;
    for (const Dim& d : e.dims) {
      if (binds) {
        variables.push_back(slots.of(d));
      } else {
        dims.emplace_back(d, sizes, slots);
      }
    }
    for (const Dim& extent : e.extents) extents.emplace_back(extent, sizes, slots);
    for (const Expr& arg : e.args) args.emplace_back(*arg, sizes, slots);
  }

  const ExprNode* node;
  std::vector<size_t> variables;  ///< The slots of those that it binds.
  std::vector<Formula> dims;
  std::vector<Formula> extents;
  std::vector<Resolved> args;
};

/// Computes elements, one at a time. Each thread has its own.
class Interpreter {
 public:
  Interpreter(const Node& node, const std::vector<Tensor>& operands, const Slots& slots)
      : node_(node), operands_(operands), slots_(slots.count()) {}

  /// Sets the variables `index` to those of element number `position`.
  void move_to(int64_t position, const std::vector<size_t>& index,
               const std::vector<int64_t>& shape) {
    for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
      slots_[index[axis]] = position % shape[axis];
  }

  Scalar value(const Resolved& e) {
    switch (e.node->kind) {
      case Kind::Constant: return e.node->constant;
      case Kind::DimValue: return {DType::I64, e.dims[0](slots_), 0};
      case Kind::Load: return load(e);
      case Kind::Apply: return apply(e);
      case Kind::Cast: return convert(value(e.args[0]), e.node->dtype);
      case Kind::Bitcast: return reinterpret(value(e.args[0]), e.node->dtype);
      case Kind::Guard: return guard(e);
      case Kind::Lookup: return lookup(e);
      case Kind::Reduce: return reduce(e);
    }
    bug("unknown expression");
  }

 private:
  Scalar load(const Resolved& e) {
    const Tensor& tensor = operands_[e.node->operand];
    int64_t position = 0;
    for (size_t axis = 0; axis < e.dims.size(); ++axis) {
      const int64_t i = e.dims[axis](slots_);
      invariant(i >= 0 && i < tensor.shape()[axis], "a definition reads outside its operand");
      position = position * tensor.shape()[axis] + i;
    }
    return read_element(tensor, position);
  }

  Scalar apply(const Resolved& e) {
    const Op op = e.node->op;
    const std::vector<Resolved>& args = e.args;
    if (args.size() == 1) return compute(op, std::array{value(args[0])});
    if (args.size() == 3)
      return compute(op, std::array{value(args[0]), value(args[1]), value(args[2])});
    const std::array pair{value(args[0]), value(args[1])};
    if (e.node->divides_integers() && pair[1].integer == 0)
      fail<DivisionByZero>("{}: integer division by zero", node_.source);
    return compute(op, pair);
  }

  Scalar guard(const Resolved& e) {
    for (const Formula& condition : e.dims) {
      if (condition(slots_) < 0) return value(e.args[1]);
    }
    return value(e.args[0]);
  }

  Scalar lookup(const Resolved& e) {
    const int64_t i = value(e.args[0]).integer;
    const int64_t extent = e.extents[0](slots_);
    require<InputError>(i >= -extent && i < extent,
                        "{}: index {} is out of range for an axis of {}", node_.source, i, extent);
    slots_[e.variables[0]] = i < 0 ? i + extent : i;
    return value(e.args[1]);
  }

  Scalar reduce(const Resolved& e) {
    // Totals are kept in double, so that the oracle's own rounding does not matter.
    const DType dtype = e.node->dtype;
    return convert(accumulate(e, 0, identity(e.node->op, is_float(dtype) ? DType::F64 : dtype)),
                   dtype);
  }

  /// Adds to `total` a term for each value of the variables from `first` on, in row-major order.
  Scalar accumulate(const Resolved& e, size_t first, Scalar total) {
    if (first == e.variables.size())
      return compute(e.node->op, std::array{total, convert(value(e.args[0]), total.dtype)});
    const int64_t extent = e.extents[first](slots_);
    for (int64_t i = 0; i < extent; ++i) {
      slots_[e.variables[first]] = i;
      total = accumulate(e, first + 1, total);
    }
    return total;
  }

  const Node& node_;
  const std::vector<Tensor>& operands_;
  std::vector<int64_t> slots_;
};

Tensor compute_elements(const Node& node, const std::vector<Tensor>& operands,
                        const Bindings& sizes, ForEach for_each) {
  const Definition& definition = *node.definition;
  std::vector<int64_t> shape;
  for (const Dim& size : definition.type.shape) shape.push_back(evaluate(size, sizes));
  Tensor result(definition.type.dtype, shape);
  Slots slots;
  std::vector<size_t> index;
  for (const Dim& variable : definition.index) index.push_back(slots.of(variable));
  const Resolved body(*definition.body, sizes, slots);
  constexpr int64_t run = 256;  // Elements: enough to pay for handing them out.
  for_each((result.size() + run - 1) / run, [&](int64_t i) {
    Interpreter interpreter(node, operands, slots);
    for (int64_t at = i * run; at < std::min((i + 1) * run, result.size()); ++at) {
      interpreter.move_to(at, index, shape);
      write_element(result, at, interpreter.value(body));
    }
  });
  return result;
}

}  // namespace

void in_turn(int64_t count, const std::function<void(int64_t)>& body) {
  for (int64_t i = 0; i < count; ++i) body(i);
}

Tensor interpret(const Node& node, const std::vector<Tensor>& operands, const Bindings& sizes,
                 ForEach for_each) {
  if (node.is(prim::constant)) return node.constant.load();
  return compute_elements(node, operands, sizes, for_each);
}

bool is_small_and_static(const Node& node) {
  if (node.role == Role::Leaf) return false;
  for (const auto& [name, values] : node.attributes.written()) {
    if (!constants(values)) return false;
  }
  Dim work = product(node.definition->type.shape);
  if (!proves_le(work, max_folded_elements) || !constants(node.definition->type.shape))
    return false;
  expr::walk(node.definition->body, [&](const ExprNode& e) {
    if (e.kind != Kind::Reduce) return;
    // The loops around an empty one still run.
    for (const Dim& extent : e.extents) work = work * (extent == 0 ? 1 : extent);
  });
  return work.is_constant() && work.value() <= 16 * max_folded_elements;
}

}  // namespace trivet
