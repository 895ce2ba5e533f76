// Broadcasting, where a symbolic dim may turn out to be 1.
#include <set>

#include "ir/primitives/builder.h"

namespace trivet {
namespace {

using DimSet = std::set<Dim, DimOrder>;

/// Whether `a` can be 1 while `b` is not.
bool may_stretch(const Dim& a, const Dim& b) {
  if (proves_le(2, a) || proves_le(a, 0)) return false;
  return !proves_le(min(b, 2), a) || !proves_le(min(a, 1), b);
}

/// Whether `from` broadcasts to `to`. `a` and `b` are the dims to name if it does not.
DimRule fits(const Dim& from, const Dim& to, const Dim& a, const Dim& b) {
  const Dim same = equality(from, to);
  return {may_stretch(from, to) ? max(same, equality(from, 1)) : same,
          "the sizes {} and {} do not broadcast",
          {a, b}};
}

Definition define_broadcast(const Call& call) {
  call.expect_operands(1);
  const TensorType& x = call.operands[0];
  const Dims& shape = call.attributes.as<attr::Shape>().shape;
  check_rank(shape.size());
  require(x.shape.size() <= shape.size(), "{} does not broadcast to {}", x, to_text(shape));
  Definition result{{x.dtype, shape}, variables(shape)};
  Dims at;
  for (size_t i = 0, axis = shape.size() - x.shape.size(); axis < shape.size(); ++i, ++axis) {
    const Dim& from = x.shape[i];
    const Dim& to = shape[axis];
    const bool in_step = from == to || !may_stretch(from, to);
    at.push_back(result.index[axis] * (in_step ? 1 : min(max(from - 1, 0), 1)));
    if (from != to && from != 1) result.rules.push_back(fits(from, to, from, to));
  }
  result.body = call.load(0, at);
  return result;
}

/// What dims that fit together broadcast to: the largest, or 0 if one is 0.
Dim common_dim(const DimSet& sizes) {
  Dim largest = 0;
  Dim nonzero = 1;
  for (const Dim& size : sizes) {
    largest = max(largest, size);
    nonzero = min(nonzero, size);
  }
  return largest * nonzero;
}

void add_maxima(const Dim& d, DimSet& found) {
  const Atom* atom = d.atom();
  if (atom == nullptr || atom->kind != Atom::Kind::Max) {
    found.insert(d);
    return;
  }
  add_maxima(atom->left, found);
  add_maxima(atom->right, found);
}

/// Undoes `common_dim`, so that a dim which is broadcast again and again does not grow.
DimSet members(const Dim& size) {
  if (size.terms().size() != 1) return {size};
  for (const auto& factor : size.terms()[0].factors) {
    DimSet found;
    add_maxima(Dim(factor), found);
    if (common_dim(found) == size) return found;
  }
  return {size};
}

Dim broadcast_dim(const Dim& a, const Dim& b) {
  const bool a_stretches = may_stretch(a, b);
  const bool b_stretches = may_stretch(b, a);
  if (a_stretches != b_stretches) return a_stretches ? b : a;
  if (!a_stretches) return b.is_constant() || weight(b) < weight(a) ? b : a;
  DimSet all = members(a);
  all.merge(members(b));
  return common_dim(all);
}

}  // namespace

const Primitive prim::broadcast{"broadcast", define_broadcast, attr::Shape{}};

Dims ops::broadcast_shapes(Graph& graph, const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast_shapes(graph, join(Dims(b.size() - a.size(), 1), a), b);
  Dims shape = a;
  for (size_t i = 0, axis = a.size() - b.size(); i < b.size(); ++i, ++axis) {
    if (a[axis] == b[i] || b[i] == 1) continue;
    shape[axis] = a[axis] == 1 ? b[i] : broadcast_dim(a[axis], b[i]);
    for (const Dim& from : {a[axis], b[i]}) {
      if (from != 1) graph.check(fits(from, shape[axis], a[axis], b[i]));
    }
  }
  return shape;
}

Value ops::broadcast_to(Value x, const Dims& shape) {
  return x.shape() == shape ? x : x.graph().add(prim::broadcast, {x}, attr::Shape{shape});
}

}  // namespace trivet
