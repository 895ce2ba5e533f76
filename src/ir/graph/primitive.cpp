#include "ir/graph/primitive.h"

#include "ir/expr/shape.h"

namespace trivet {

void check_rank(size_t rank) {
  require(rank <= max_rank, "rank {} is over the limit of {}", rank, max_rank);
}

std::string to_text(const TensorType& type) { return to_text(type.dtype) + to_text(type.shape); }

std::string placeholders(const Dims& shape) {
  return fmt::format("[{}]", fmt::join(std::vector<std::string>(shape.size(), "{}"), ","));
}

void Call::expect_operands(size_t count) const {
  require(operands.size() == count, "{} takes {} operands, not {}", primitive.name, count,
          operands.size());
}

void expect_length(std::string_view name, size_t actual, size_t length) {
  require(actual == length, "{} has {} values, where {} are needed", name, actual, length);
}

Expr Call::load(int operand, Dims index) const {
  return expr::load(operand, operands[operand].dtype, std::move(index));
}

Role role_of(const Primitive& primitive, const Definition& definition) {
  using Kind = ExprNode::Kind;
  if (!definition.body) return Role::Leaf;
  if (primitive.anchors) return Role::Anchor;
  if (definition.body->kind == Kind::Reduce) return Role::Reduction;
  bool loads = false;
  bool in_place = true;
  expr::walk(definition.body, [&](const ExprNode& e) {
    loads |= e.kind == Kind::Load;
    in_place &= e.kind != Kind::Guard && e.kind != Kind::Lookup &&
                (e.kind != Kind::Load || e.dims == definition.index);
  });
  if (!loads || definition.body->kind == Kind::Load) return Role::View;
  return in_place ? Role::Elementwise : Role::Indexing;
}

}  // namespace trivet
