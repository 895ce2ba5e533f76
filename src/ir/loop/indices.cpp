// The part of the builder that turns Dims into code.
#include <algorithm>
#include <tuple>

#include "ir/loop/builder.h"

namespace trivet::loop {
namespace {

void sort_outermost_first(std::vector<Value>& values) {
  std::ranges::sort(values, {},
                    [](const Value& v) { return std::tuple(v.type.lanes, v.depth, v.id); });
}

}  // namespace

const Value* Builder::known(const Dim& d) const {
  for (const Scope& scope : scopes_) {
    if (const auto found = scope.indices.find(d); found != scope.indices.end())
      return &found->second;
  }
  return nullptr;
}

Dim Builder::bind(const Value& value, const Dim& extent) {
  Dim variable = Dim::variable(extent);
  if (!variable.is_constant()) scopes_[value.depth].indices[variable] = value;
  return variable;
}

Dim Builder::let(const Dim& d, const Dim& extent) {
  return d.is_constant() ? d : bind(index(d), extent);
}

Dim Builder::lane(int lanes) {
  if (lanes == 1) return 0;
  if (!lanes_.contains(lanes))
    lanes_[lanes] = bind(pure({Opcode::LaneIndex}, {DType::I64, lanes}), lanes);
  return lanes_[lanes];
}

bool Builder::is_vector(const Dim& d) const {
  return any_variable(d, [&](const Dim& variable) {
    const Value* value = known(variable);
    return value != nullptr && value->type.lanes > 1;
  });
}

Value Builder::holds(const Dim& d) { return apply(Op::LessEqual, {index(0), index(d)}); }

Value Builder::index(const Dim& d) {
  if (const Value* value = known(d)) return *value;
  Value value;
  if (d.is_constant()) {
    value = constant(make_integer(DType::I64, d.value()));
  } else if (!any_variable(d)) {
    // What depends only on dims is computed once, by the program.
    value = pure({.opcode = Opcode::Size, .number = std::ssize(kernel_.sizes)}, {});
    kernel_.sizes.push_back(d);
  } else {
    value = d.atom() != nullptr ? lower_atom(*d.atom()) : lower_sum(d);
  }
  return scopes_[value.depth].indices[d] = value;
}

Value Builder::lower_sum(const Dim& d) {
  const auto combine = [&](Op op, std::vector<Value> values) {
    sort_outermost_first(values);
    Value total = values[0];
    for (size_t i = 1; i < values.size(); ++i) total = apply(op, {total, values[i]});
    return total;
  };
  std::vector<Value> parts;
  if (d.offset() == 0 && d.terms().size() == 1) {
    const Term& term = d.terms()[0];
    if (term.scale != 1) parts.push_back(index(term.scale));
    for (const auto& factor : term.factors) parts.push_back(index(Dim(factor)));
    return combine(Op::Mul, parts);
  }
  if (d.offset() != 0) parts.push_back(index(d.offset()));
  for (const Term& term : d.terms()) parts.push_back(index(Dim({term}, 0)));
  return combine(Op::Add, parts);
}

Value Builder::lower_atom(const Atom& atom) {
  invariant(!atom.is_leaf(), "an index uses a variable that is out of scope");
  if (atom.kind == Atom::Kind::Div || atom.kind == Atom::Kind::Mod) return lower_division(atom);
  return apply(atom.kind == Atom::Kind::Min ? Op::Min : Op::Max,
               {index(atom.left), index(atom.right)});
}

Value Builder::lower_division(const Atom& atom) {
  const Op op = atom.kind == Atom::Kind::Div ? Op::Div : Op::Rem;
  const auto natural = [&](const Dim& d) {
    return d.is_constant() ? constant(make_integer(DType::U64, d.value()))
                           : convert(index(d), DType::U64);
  };
  if (proves_le(0, atom.left))
    return convert(apply(op, {natural(atom.left), natural(atom.right)}), DType::I64);
  const Value a = index(atom.left);
  const Value b = index(atom.right);
  // The machine rounds toward zero, and a Dim rounds down.
  const Value truncated = apply(op, {a, b});
  const Value below = apply(Op::Less, {apply(Op::Rem, {a, b}), index(0)});
  return apply(Op::Select,
               {below, apply(Op::Add, {truncated, op == Op::Div ? index(-1) : b}), truncated});
}

}  // namespace trivet::loop
