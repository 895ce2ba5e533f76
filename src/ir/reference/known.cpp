// Exported models compute their shapes with ordinary operators on small tensors. This turns those
// back into Dims.
#include "ir/reference/known.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "ir/graph/dim_error.h"
#include "ir/primitives/builder.h"
#include "ir/reference/interpreter.h"

namespace trivet::ops {
namespace {

using Kind = ExprNode::Kind;
using MaybeDim = std::optional<Dim>;
using Elements = std::vector<MaybeDim>;

constexpr int64_t max_symbolic_elements = 256;

/// `x` and what it depends on, operands first. The walk stops at nodes that `descend` refuses.
std::vector<const Node*> ancestors(Value x, const std::function<bool(const Node&)>& descend) {
  std::map<size_t, const Node*> found;
  for (Values open{x}; !open.empty();) {
    const Node& node = *open.back();
    open.pop_back();
    if (found.emplace(node.id, &node).second && descend(node)) {
      open.insert(open.end(), node.operands.begin(), node.operands.end());
    }
  }
  std::vector<const Node*> ordered;
  ordered.reserve(found.size());
  for (const auto& [id, node] : found) ordered.push_back(node);
  return ordered;
}

/// 1 where `a <= b`, else 0.
Dim at_most(const Dim& a, const Dim& b) {
  if (proves_le(a, b)) return 1;
  return proves_le(b + 1, a) ? 0 : min(max(b - a + 1, 0), 1);
}

Dim truncated_div(const Dim& a, const Dim& b) { return max(a, 0) / b - max(-a, 0) / b; }

MaybeDim apply_to_sizes(Op op, DType type, const Dims& args) {
  const Dim& a = args.front();
  const Dim& b = args.back();
  if (op == Op::Select) return b + a * (args[1] - b);
  if (a.is_constant() && b.is_constant()) {
    std::vector<Scalar> values;
    for (const Dim& arg : args) values.push_back(make_integer(type, arg.value()));
    return compute(op, values).integer;
  }
  const bool logical = type == DType::Bool;
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return max(a, -a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return proves_le(0, b) ? MaybeDim(truncated_div(a, b)) : std::nullopt;
    case Op::Rem: return proves_le(0, b) ? MaybeDim(max(a, 0) % b - max(-a, 0) % b) : std::nullopt;
    case Op::Min: return min(a, b);
    case Op::Max: return max(a, b);
    case Op::Equal: return min(at_most(a, b), at_most(b, a));
    case Op::Less: return 1 - at_most(b, a);
    case Op::LessEqual: return at_most(a, b);
    case Op::Not: return logical ? MaybeDim(1 - a) : std::nullopt;
    case Op::And: return logical ? MaybeDim(min(a, b)) : std::nullopt;
    case Op::Or: return logical ? MaybeDim(max(a, b)) : std::nullopt;
    case Op::Xor: return logical ? MaybeDim(max(a - b, b - a)) : std::nullopt;
    default: return std::nullopt;
  }
}

/// How large `d` is where each of its atoms is a modest size.
double likely_magnitude(const Dim& d) {
  constexpr double modest = 256;
  double total = std::abs(static_cast<double>(d.offset()));
  for (const Term& term : d.terms()) {
    total += std::abs(static_cast<double>(term.scale)) * std::pow(modest, term.factors.size());
  }
  return total;
}

MaybeDim cast_size(const Dim& value, DType to) {
  if (value.is_constant()) return make_integer(to, value.value()).integer;
  if (to == DType::Bool) return min(max(value, -value), 1);
  // Exporters narrow sizes to int32 freely, and mean the same size.
  return to == DType::I64 || to == DType::I32 ? MaybeDim(value) : std::nullopt;
}

std::optional<Dims> if_all_known(const Elements& elements) {
  Dims values;
  for (const MaybeDim& element : elements) {
    if (!element) return std::nullopt;
    values.push_back(*element);
  }
  return values;
}

/// The interpreter's counterpart for elements that are Dims.
class SizeInterpreter {
 public:
  SizeInterpreter(const Node& node, const std::map<size_t, Elements>& known)
      : node_(node), known_(known) {}

  Elements run() {
    const Definition& definition = *node_.definition;
    return all(*definition.body, definition.index, definition.type.shape, {});
  }

 private:
  /// `e` for each value of `variables`, in row-major order.
  Elements all(const ExprNode& e, const Dims& variables, const Dims& extents,
               const Bindings& outer) {
    Elements values;
    for (int64_t i = 0; i < product(extents).value(); ++i) {
      Bindings bindings = pair_up(variables, unflatten(i, extents));
      bindings.insert(bindings.end(), outer.begin(), outer.end());
      values.push_back(value(e, bindings));
    }
    return values;
  }

  MaybeDim value(const ExprNode& e, const Bindings& bindings) {
    const Dims dims = substitute(e.dims, bindings);
    switch (e.kind) {
      case Kind::Constant: return e.constant.integer;
      case Kind::DimValue: return dims[0];
      case Kind::Load: return load(node_.operands[e.operand], dims);
      case Kind::Guard:
        if (!constants(dims)) return std::nullopt;
        return value(
            *e.args[std::ranges::all_of(dims, [](const Dim& d) { return d.value() >= 0; }) ? 0 : 1],
            bindings);
      case Kind::Lookup: return lookup(e, bindings);
      case Kind::Reduce: return reduce(e, bindings);
      default: break;
    }
    if (e.kind == Kind::Apply && e.op == Op::Select) {
      const MaybeDim test = value(*e.args[0], bindings);
      if (test && test->is_constant()) return value(*e.args[*test != 0 ? 1 : 2], bindings);
    }
    Dims args;
    for (const Expr& arg : e.args) {
      const MaybeDim found = value(*arg, bindings);
      if (!found) return std::nullopt;
      args.push_back(*found);
    }
    if (e.divides_integers() && !check_divisor(args[1])) return std::nullopt;
    // Between integers of one width, a bitcast is a cast.
    return e.kind == Kind::Apply ? apply(e.op, e.args.back()->dtype, args)
                                 : cast_size(args[0], e.dtype);
  }

  /// A size over 0 would be 0. A divisor that is sure to be 0 is left for a run to meet as data.
  bool check_divisor(const Dim& divisor) {
    if (!proves_le(0, divisor)) return true;
    if (proves_le(divisor, 0)) return false;
    node_.graph->check({divisor - 1, "integer division by zero"});
    return true;
  }

  /// Integers wrap, and Dims do not. What could well overflow is left to be computed as data, and
  /// what could only just is checked.
  MaybeDim apply(Op op, DType type, const Dims& args) {
    MaybeDim result;
    try {
      result = apply_to_sizes(op, type, args);
    } catch (const ModelError&) {
      return std::nullopt;  // It overflowed already.
    }
    if (!result || result->is_constant()) return result;
    if (likely_magnitude(*result) >= (type == DType::I32 ? 0x1p31 : 0x1p56)) return std::nullopt;
    if (type == DType::I32) {
      using Limits = std::numeric_limits<int32_t>;
      node_.graph->check({min(*result - Limits::min(), Limits::max() - *result),
                          "the size {} does not fit in int32",
                          {*result}});
    }
    return result;
  }

  MaybeDim load(Value operand, const Dims& index) {
    const Dim position = dot(index, dense_strides(operand.shape()));
    if (!position.is_constant()) return std::nullopt;
    return known_.at(operand->id).at(position.value());
  }

  MaybeDim lookup(const ExprNode& e, Bindings bindings) {
    const MaybeDim position = value(*e.args[0], bindings);
    if (!position || !position->is_constant()) return std::nullopt;
    const int64_t i = position->value();
    const int64_t extent = e.extents[0].value();
    require<DimError>(i >= -extent && i < extent, "index {} is out of range for an axis of {}", i,
                      extent);
    bindings.emplace_back(e.dims[0], i < 0 ? i + extent : i);
    return value(*e.args[1], bindings);
  }

  MaybeDim reduce(const ExprNode& e, const Bindings& bindings) {
    // A pool's window may be far larger than its operand.
    if (!proves_le(product(e.extents), max_symbolic_elements)) return std::nullopt;
    const std::optional<Dims> terms = if_all_known(all(*e.args[0], e.dims, e.extents, bindings));
    if (!terms) return std::nullopt;
    MaybeDim total = terms->empty() ? Dim(identity(e.op, e.dtype).integer) : terms->front();
    for (size_t i = 1; total && i < terms->size(); ++i) {
      total = apply(e.op, e.dtype, {*total, (*terms)[i]});
    }
    return total;
  }

  const Node& node_;
  const std::map<size_t, Elements>& known_;
};

bool holds_sizes(Value x) {
  return !is_float(x.dtype()) && constants(x.shape()) &&
         product(x.shape()).value() <= max_symbolic_elements;
}

bool computes_sizes(const Node& node) {
  return node.role != Role::Leaf && std::ranges::all_of(node.operands, holds_sizes);
}

/// The elements of an integer tensor of static shape: all known, or none.
Elements constant_elements(Value x) {
  Elements elements(product(x.shape()).value());
  if (const std::optional<Tensor> tensor = known_value(x)) {
    for (int64_t i = 0; i < tensor->size(); ++i) elements[i] = read_element(*tensor, i).integer;
  }
  return elements;
}

/// With `all_or_nothing`, gives up at the first sign of data, which spares the work on large masks.
Elements trace_sizes(Value x, bool all_or_nothing) {
  std::map<size_t, Elements> known;
  for (const Node* node : ancestors(x, computes_sizes)) {
    known[node->id] = computes_sizes(*node) ? SizeInterpreter(*node, known).run()
                                            : constant_elements(Value(node));
    if (all_or_nothing && !if_all_known(known[node->id])) return {std::nullopt};
  }
  return known.at(x->id);
}

Value behind_views(Value x) {
  while (x->role == Role::View && !x->operands.empty()) x = x->operands[0];
  return x;
}

}  // namespace

std::optional<Tensor> known_value(Value x) try {
  std::map<size_t, Tensor> values;
  const std::vector<const Node*> nodes = ancestors(x, is_small_and_static);
  for (const Node* node : nodes) {
    if (!node->is(prim::constant) && !is_small_and_static(*node)) return std::nullopt;
    std::vector<Tensor> operands;
    for (const Value operand : node->operands) operands.push_back(values.at(operand->id));
    values[node->id] = interpret(*node, operands);
  }
  for (const Node* node : nodes) {
    if (node->is(prim::constant)) x.graph().fix(*node);
  }
  return values.at(x->id);
} catch (const DivisionByZero&) {
  return std::nullopt;  // It may lie in a branch that no run takes.
}

std::optional<Dims> known_dims(Value x) {
  return holds_sizes(x) ? if_all_known(trace_sizes(x, true)) : std::nullopt;
}

Elements partly_known_dims(Value x) {
  return holds_sizes(x) ? trace_sizes(x, false) : constant_elements(x);
}

bool is_all_zero(Value x) {
  const std::optional<Tensor> known = x ? known_value(x) : std::nullopt;
  for (int64_t i = 0; known && i < known->size(); ++i) {
    if (convert(read_element(*known, i), DType::Bool).integer != 0) return false;
  }
  return !x || known.has_value();
}

int64_t largest_centred(const Quantised& x) {
  return x.codes.dtype() == DType::I8 && is_all_zero(x.zero) ? 128 : 255;
}

std::optional<Scalar> present_scalar(Value x) {
  x = behind_views(x);
  if (!x->is(prim::constant) || x->constant.size() != 1) return std::nullopt;
  return read_element(x->constant.load(), 0);
}

std::optional<Scalar> known_scalar(Value x) {
  const std::optional<Scalar> value = present_scalar(x);
  if (value) x.graph().fix(*behind_views(x));
  return value;
}

}  // namespace trivet::ops
