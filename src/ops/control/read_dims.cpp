// Dims that are read from data. Every symbol is a count, so a number that may be negative is the
// difference of two.
#include <algorithm>

#include "ir/primitives/control.h"
#include "ir/reference/known.h"
#include "ops/control/control.h"

namespace trivet::ops {
namespace {

using Kind = ExprNode::Kind;

/// Far above any shape, and still few enough to read one by one.
constexpr int64_t max_read_elements = 4096;

struct Element {
  Value x;
  int64_t position;
};

/// The operand's element that `of` is a plain copy of, if there is one.
std::optional<Element> copied_from(const Element& of) {
  const Definition& definition = *of.x->definition;
  if (!definition.body) return std::nullopt;
  const Bindings at = pair_up(definition.index, unflatten(of.position, of.x.shape()));
  const ExprNode* e = definition.body.get();
  while (e->kind == Kind::Guard) {
    const auto conditions = constants(substitute(e->dims, at));
    if (!conditions) return std::nullopt;
    e = e->args[std::ranges::min(*conditions) >= 0 ? 0 : 1].get();
  }
  if (e->kind == Kind::Cast && e->dtype == DType::I64 && is_signed(e->args[0]->dtype)) {
    e = e->args[0].get();
  }
  if (e->kind != Kind::Load) return std::nullopt;
  const Value operand = of.x->operands[e->operand];
  const Dim position = dot(substitute(e->dims, at), dense_strides(operand.shape()));
  if (!position.is_constant() || !constants(operand.shape())) return std::nullopt;
  return Element{operand, position.value()};
}

/// The same element always gives the same symbol, however it was passed around, so that the shapes
/// made from it are seen to be equal.
class Reader {
 public:
  Dim read(const Element& element, Sign sign) {
    // This part is first, so that its check comes before those that use the dim.
    const Dim negative = read_part(element, -1);
    if (sign == Sign::Any) return read_part(element, 1) - negative;
    element.x.graph().check({-negative, "a size cannot be {}", {-negative}});
    return read_part(element, 1);
  }

  /// `max(sign * element, 0)`.
  Dim read_part(Element element, int64_t sign) {
    while (const std::optional<Element> source = copied_from(element)) element = *source;
    if (sign < 0 && !is_signed(element.x.dtype())) return 0;
    const auto [part, is_new] = parts_of(element.x).try_emplace({element.position, sign});
    if (!is_new) return part->second;
    Graph& graph = element.x.graph();
    part->second = graph.new_dim();
    graph.add(prim::read_size, {element.x}, attr::ReadSize{element.position, sign, part->second});
    return part->second;
  }

 private:
  using Parts = std::map<std::pair<int64_t, int64_t>, Dim>;  ///< By position and sign.

  /// What has been read from `x`. The graph is searched once, not for each element.
  Parts& parts_of(Value x) {
    const auto [found, is_new] = parts_.try_emplace(x->id);
    for (size_t id = x->id; is_new && id < x.graph().nodes().size(); ++id) {
      const Node& node = x.graph().nodes()[id];
      if (!node.is(prim::read_size) || node.operands[0] != x) continue;
      const auto& [position, sign, defined] = node.as<attr::ReadSize>();
      found->second.try_emplace({position, sign}, defined);
    }
    return found->second;
  }

  std::map<size_t, Parts> parts_;
};

void expect_one_integer(Value x) {
  require(!is_float(x.dtype()) && product(x.shape()) == 1, "{} is not a single integer", x.type());
}

}  // namespace

Dims read_dims(Value x, Sign sign) {
  require(!is_float(x.dtype()) && constants(x.shape()), "{} is not a list of sizes", x.type());
  require(product(x.shape()).value() <= max_read_elements,
          "{} has too many elements to be sizes: the limit is {}", x.type(), max_read_elements);
  Reader reader;
  Dims sizes;
  for (const std::optional<Dim>& known : partly_known_dims(x)) {
    sizes.push_back(known ? *known : reader.read({x, std::ssize(sizes)}, sign));
  }
  return sizes;
}

Dim read_size(Value x, Sign sign) {
  expect_one_integer(x);
  return read_dims(x, sign)[0];
}

Dim read_count(Value x) {
  expect_one_integer(x);
  const std::optional<Dim> known = partly_known_dims(x)[0];
  if (known && known->is_constant()) return std::clamp<int64_t>(known->value(), 0, max_dim);
  return known ? max(*known, 0) : Reader().read_part({x, 0}, 1);
}

}  // namespace trivet::ops
