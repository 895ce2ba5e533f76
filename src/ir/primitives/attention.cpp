#include "ir/primitives/attention.h"

#include <limits>

namespace trivet {
namespace {

constexpr double never = -std::numeric_limits<double>::infinity();

double lowest(DType type) {
  return type == DType::F64 ? std::numeric_limits<double>::lowest()
                            : std::numeric_limits<float>::lowest();
}

Expr number(double value) { return expr::constant(make_scalar(DType::F32, value)); }

bool is_paged(const Call& call) { return call.operands.size() == 5; }

void check_ranges(const Call& call, const attr::Attention& form) {
  const TensorType& scores = call.operands[0];
  for (const TensorType& each : std::span(call.operands).subspan(2, 2)) {
    require(each == TensorType{DType::I64, {scores.shape.end()[-2]}},
            "{} is not an int64 for each query of {}", each, scores);
  }
  const TensorType& pages = call.operands.back();
  require(pages.dtype == DType::I64 && pages.shape.size() == 1, "{} is no list of pages", pages);
  require(!is_paged(call) || (!form.before && !form.after),
          "paged attention takes neither before nor after");
}

void check_operands(const Call& call, const attr::Attention& form) {
  if (!form.ragged || !is_paged(call))
    call.expect_operands(form.ragged || call.operands.size() > 2 ? 4 : 2);
  const TensorType& scores = call.operands[0];
  const TensorType& values = call.operands[1];
  require(scores.dtype == DType::F32 && (values.dtype == DType::F32 || is_half(values.dtype)) &&
              scores.shape.size() >= 3 && values.shape.size() == scores.shape.size() &&
              part(scores.shape, 0, -3) == part(values.shape, 0, -3) &&
              scores.shape.back() == values.shape.end()[-2],
          "the scores {} do not fit the values {}", scores, values);
  for (const std::optional<int64_t>& reach : {form.before, form.after})
    require(reach.value_or(0) >= 0 && reach <= max_dim, "a query cannot see {} keys",
            reach.value_or(0));
  if (form.ragged) return check_ranges(call, form);
  for (const TensorType& each : std::span(call.operands).subspan(2)) {
    require(each == TensorType{DType::I64, part(scores.shape, 0, -3)},
            "{} is not an int64 for each sequence of {}", each, scores);
  }
}

/// `seen`, if the query at `index` sees `key`, or else `unseen`.
Expr if_seen(const Call& call, const Dims& index, const Dim& key, Expr seen, const Expr& unseen) {
  const auto& form = call.attributes.as<attr::Attention>();
  const auto unless_less = [&](const Expr& a, const Expr& b) {
    seen = expr::apply(Op::Select, {expr::apply(Op::Less, {a, b}), unseen, seen});
  };
  const Dim ahead = key - index.end()[-2];
  Expr start = expr::dim(0);
  if (form.ragged) {
    unless_less(expr::dim(key), call.load(2, {index.end()[-2]}));
    unless_less(call.load(3, {index.end()[-2]}), expr::dim(key + 1));
  } else if (call.operands.size() > 2) {
    start = call.load(2, part(index, 0, -3));
    unless_less(call.load(3, part(index, 0, -3)), expr::dim(key + 1));
  }
  if (form.before) unless_less(expr::dim(ahead + *form.before), start);
  if (form.after) unless_less(start, expr::dim(ahead - *form.after));
  return seen;
}

/// `body` of the place that `key` has among the scores and the values.
Expr at_slot(const Call& call, const Dim& key, const std::function<Expr(const Dim&)>& body) {
  if (!is_paged(call)) return body(key);
  const Dim pool = call.operands[0].shape.back() / keys_per_page;
  const Dim page = Dim::variable(pool);
  return expr::lookup(page, pool, call.load(4, {key / keys_per_page}),
                      body(page * keys_per_page + key % keys_per_page));
}

std::vector<DimRule> rules_of(const Call& call) {
  const Dim& heads = call.operands[0].shape.end()[-3];
  const Dim& groups = call.operands[1].shape.end()[-3];
  const Dim& slots = call.operands[0].shape.back();
  std::vector<DimRule> rules{{equality(heads_per_group(heads, groups) * groups, heads),
                              "{} heads cannot share {} heads evenly",
                              {heads, groups}}};
  if (is_paged(call)) {
    rules.push_back(
        {-(slots % keys_per_page), "{} keys are not whole pages of {}", {slots, keys_per_page}});
  }
  return rules;
}

Definition define_attention(const Call& call) {
  const auto& form = call.attributes.as<attr::Attention>();
  check_operands(call, form);
  const Dims& scores = call.operands[0].shape;
  const Dims& values = call.operands[1].shape;
  const Dim keys = is_paged(call) ? call.operands[4].shape[0] * keys_per_page : scores.back();
  const Dim run = heads_per_group(scores.end()[-3], values.end()[-3]);
  const Dims shape = join(part(scores, 0, -1), {values.back()});
  const Dims index = variables(shape);

  const auto over_keys = [&](Op op, double unseen, const auto& term) {
    const Dim key = Dim::variable(keys);
    const Expr seen = at_slot(call, key, [&](const Dim& slot) {
      const Dims value = join(part(index, 0, -3), {index.end()[-3] / run, slot, index.back()});
      return term(call.load(0, join(part(index, 0, -1), {slot})),
                  expr::cast(call.load(1, value), DType::F32));
    });
    return expr::reduce(op, {key}, {keys}, if_seen(call, index, key, seen, number(unseen)));
  };
  const Expr top = over_keys(Op::Max, never, [](Expr score, Expr) { return score; });
  const Expr finite_top = expr::apply(Op::Max, {top, number(lowest(DType::F32))});
  const Expr body = expr::given(finite_top, [&](Expr shift) {
    const auto weight = [&](Expr score, Expr) {
      return expr::apply(Op::Exp, {expr::apply(Op::Sub, {score, shift})});
    };
    const Expr mixed = over_keys(Op::Add, 0, [&](Expr score, Expr value) {
      return expr::apply(Op::Mul, {weight(score, value), value});
    });
    return expr::given(over_keys(Op::Add, 0, weight), [&](Expr total) {
      Expr has_result = expr::apply(Op::Less, {expr::dim(0), expr::dim(keys)});
      if (form.zeros)
        has_result = expr::apply(Op::Not, {expr::apply(Op::Equal, {total, number(0)})});
      if (form.drops_nans) has_result = expr::apply(Op::Less, {number(0), total});
      return expr::apply(Op::Select, {has_result, expr::apply(Op::Div, {mixed, total}), number(0)});
    });
  });
  return {.type = {DType::F32, shape}, .index = index, .body = body, .rules = rules_of(call)};
}

/// A value for each sequence, shaped to broadcast over its last three axes.
Value by_sequence(Value x) { return ops::reshape(x, join(x.shape(), {1, 1, 1})); }

Value column(Value x) { return ops::reshape(x, join(x.shape(), {1})); }

Value is_within(Value begins, Value x, Value ends) {
  return ops::apply(Op::And,
                    {ops::apply(Op::LessEqual, {begins, x}), ops::apply(Op::Less, {x, ends})});
}

/// For each query, the number that each slot of the pool has among the listed keys, as [queries,
/// pool's pages, keys of a page]. It is negative in the pages that the query does not see.
Value keys_in_pool(Value begins, Value ends, Value pages, const Dim& pool) {
  Graph& graph = pages.graph();
  const Value all = ops::iota(graph, pool);
  const Value is_listed = ops::apply(Op::Equal, {column(all), ops::gather(all, {pages}, {-1})});
  const Value firsts = ops::iota(graph, pages.dim(0)) * keys_per_page;
  const Value is_seen = is_within(begins - (keys_per_page - 1), firsts, ends);
  const Value found = ops::apply(Op::Select, {ops::apply(Op::And, {is_listed, is_seen}), firsts,
                                              ops::scalar_like(firsts, -keys_per_page)});
  return ops::reduce(Op::Max, found, {-1}) + ops::iota(graph, keys_per_page);
}

/// Which keys each query of the ragged form sees, as [queries, keys].
Value ragged_mask(const Values& operands) {
  const Value scores = operands[0];
  const Value zero = ops::scalar_like(operands[2], 0);
  const Value begins = column(column(ops::apply(Op::Max, {operands[2], zero})));
  const Value ends = column(column(operands[3]));
  const Value keys = operands.size() == 4
                         ? ops::iota(scores.graph(), scores.dim(-1))
                         : keys_in_pool(begins, ends, operands[4], scores.dim(-1) / keys_per_page);
  return ops::reshape(is_within(begins, keys, ends), part(scores.shape(), -2));
}

}  // namespace

const Primitive prim::attention{"attention", define_attention, attr::Attention{},
                                GroupKind::Attention};

Value ops::matmul_by_head(Value a, Value b) {
  const Dim& heads = a.dim(-3);
  const Dim& groups = b.dim(-3);
  if (heads == groups) return matmul(a, b);
  const Dim run = heads_per_group(heads, groups);
  a.graph().check_equal(run * groups, heads, "{} heads cannot share {} heads evenly",
                        {heads, groups});
  // The heads of a run are only more rows for their one matrix.
  const Value y =
      matmul(reshape(a, join(part(a.shape(), 0, -3), {groups, run * a.dim(-2), a.dim(-1)})), b);
  return reshape(y, join(part(y.shape(), 0, -3), {heads, a.dim(-2), y.dim(-1)}));
}

Value ops::softmax_or_zeros(Value x, int64_t axis) {
  const Value top = apply(Op::Max, {reduce(Op::Max, x, {axis}), scalar_like(x, lowest(x.dtype()))});
  const Value e = apply(Op::Exp, {x - top});
  const Value one = scalar_like(x, 1);
  // Any other row has a term of 1.
  return e * (one / apply(Op::Max, {reduce(Op::Add, e, {axis}), one}));
}

Value ops::masked_scores(const Values& operands, const attr::Attention& form) {
  Value scores = operands[0];
  const Value keys = iota(scores.graph(), scores.dim(-1));
  Value positions = reshape(iota(scores.graph(), scores.dim(-2)), {scores.dim(-2), 1});
  Values conditions;
  if (form.ragged) {
    conditions.push_back(ragged_mask(operands));
  } else if (operands.size() > 2) {
    positions = positions + by_sequence(operands[2]);
    conditions.push_back(apply(Op::Less, {keys, by_sequence(operands[3])}));
  }
  if (form.before)
    conditions.push_back(
        apply(Op::LessEqual, {positions - static_cast<double>(*form.before), keys}));
  if (form.after)
    conditions.push_back(
        apply(Op::LessEqual, {keys, positions + static_cast<double>(*form.after)}));
  for (const Value seen : conditions)
    scores = apply(Op::Select, {seen, scores, scalar_like(scores, never)});
  return scores;
}

}  // namespace trivet
