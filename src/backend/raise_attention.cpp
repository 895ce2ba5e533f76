#include "backend/raise_attention.h"

#include <limits>

#include "ir/graph/rewrite.h"
#include "ir/primitives/attention.h"
#include "ir/reference/known.h"
#include "passes/analysis/attention_parts.h"

namespace trivet {
namespace {

bool is_op(Value x, Op op) { return elementwise_op(*x) == op; }

bool is_number(Value x, float number) {
  const std::optional<Scalar> value = ops::present_scalar(x);
  return value && value->real == number;
}

Value without_broadcast(Value x) { return x->is(prim::broadcast) ? x->operands[0] : x; }

/// Whether `x` is `op` along the rows of `of`, and whether it is then held to at least `floor`.
std::optional<bool> reduces(Value x, Op op, Value of, float floor) {
  const bool has_floor = is_op(x, Op::Max) && is_number(x->operands[1], floor);
  if (has_floor) x = x->operands[0];
  const bool is_it = x->is(prim::reduce(op)) && x->operands[0] == of &&
                     x->as<attr::Axes>().axes == ops::Axes{of.rank() - 1};
  return is_it ? std::optional(has_floor) : std::nullopt;
}

struct Softmax {
  Value scores;
  attr::Attention form;
};

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : uses_(count_uses(graph)) {}

  /// Nothing unless `weights` are a softmax along their rows, and nothing else reads any of it.
  std::optional<Softmax> match(Value weights) const {
    Value x = weights;
    while (uses_[x->id] == 1 && x->is(prim::reshape) && x->operands[0].rank() > 0 &&
           x->operands[0].dim(-1) == x.dim(-1))
      x = x->operands[0];
    if (uses_[x->id] != 1) return std::nullopt;
    if (!drops_nans(x)) return match_quotient(x);
    std::optional<Softmax> softmax = match_quotient(x->operands[2]);
    if (softmax) softmax->form.drops_nans = true;
    return softmax;
  }

 private:
  /// Whether `x` is `select(is_nan(p), 0, p)`, as PyTorch's exports have it.
  bool drops_nans(Value x) const {
    if (!is_op(x, Op::Select) || !is_number(x->operands[1], 0)) return false;
    const Value test = x->operands[0];
    const Value p = x->operands[2];
    return uses_[p->id] == 3 && is_op(test, Op::Not) && is_op(test->operands[0], Op::Equal) &&
           test->operands[0]->operands == Values{p, p};
  }

  std::optional<Softmax> match_quotient(Value x) const {
    if (!is_op(x, Op::Mul) && !is_op(x, Op::Div)) return std::nullopt;
    const Value e = x->operands[0];
    Value total = without_broadcast(x->operands[1]);
    if (is_op(x, Op::Mul)) {
      if (!is_op(total, Op::Div) || !is_number(total->operands[0], 1)) return std::nullopt;
      total = total->operands[1];
    }
    if (!is_op(e, Op::Exp) || uses_[e->id] != 2 || !is_op(e->operands[0], Op::Sub))
      return std::nullopt;
    const Values& difference = e->operands[0]->operands;
    const std::optional<bool> zeros = reduces(total, Op::Add, e, 1);
    if (!zeros || zeros != reduces(without_broadcast(difference[1]), Op::Max, difference[0],
                                   std::numeric_limits<float>::lowest()))
      return std::nullopt;
    return Softmax{difference[0], {.zeros = *zeros}};
  }

  std::vector<int> uses_;
};

}  // namespace

Graph raise_attention(const Graph& graph) {
  const Matcher matcher(graph);
  Values made(graph.nodes().size());
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    for (size_t i = 0; i < operands.size(); ++i) made[node.operands[i]->id] = operands[i];
    const Value second(&node);
    if (!is_matmul_by_head(second) || operands[0].dim(-1) == 1) return {};
    const std::optional<Softmax> softmax = matcher.match(node.operands[0]);
    if (!softmax || !matmul_behind(softmax->scores)) return {};
    const Dims heads = operands[1].rank() == 2 ? Dims{1} : part(second.shape(), 0, -2);
    const auto by_head = [&](Value x, Value like) {
      return ops::reshape(x, join(heads, part(like.shape(), -2)));
    };
    const Value scores = by_head(made[softmax->scores->id], operands[0]);
    const Value values = by_head(ops::upcast(operands[1]), operands[1]);
    return ops::reshape(out.add(prim::attention, {scores, values}, softmax->form), second.shape());
  });
}

}  // namespace trivet
