#include "passes/optimize/merge_scales.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/graph/rewrite.h"
#include "ir/primitives/quantised.h"
#include "passes/analysis/codes.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr size_t max_terms = 4;
/// A larger offset could cancel against its terms, and leave its rounding error in the codes.
constexpr double max_offset = 1 << 14;

/// One number, or one for each column.
using Row = std::vector<double>;

Row combined(const Row& a, const Row& b, const std::function<double(double, double)>& op) {
  Row result(std::max(a.size(), b.size()));
  for (size_t i = 0; i < result.size(); ++i) result[i] = op(a[i % a.size()], b[i % b.size()]);
  return result;
}

bool lies_within(const Row& row, double least, double most) {
  return std::ranges::all_of(row, [&](double x) { return x >= least && x <= most; });
}

std::optional<Row> finite_row(Value x) {
  x = row_constant(x);
  if (!x || x->constant.size() == 0 || !std::isfinite(x->constant.bound())) return std::nullopt;
  const Tensor numbers = x->constant.load();
  return Row(numbers.values<float>().begin(), numbers.values<float>().end());
}

Value row_like(Value like, const Row& row) {
  if (lies_within(row, row[0], row[0]))
    return ops::broadcast_to(ops::scalar_like(like, row[0]), like.shape());
  const Tensor numbers(DType::F32, {std::ssize(row)});
  std::ranges::copy(row, numbers.values<float>().begin());
  return ops::broadcast_to(ops::constant(like.graph(), numbers), like.shape());
}

/// A sum of multiples of values and an offset, which is then held between two bounds.
struct Affine {
  explicit Affine(Value x) : terms{{x, {1}}} {}

  bool is_bounded() const {
    return !lies_within(low, -infinity, -infinity) || !lies_within(high, infinity, infinity);
  }

  /// `op` must keep the order of numbers, if this is bounded.
  void move(const Row& by, const std::function<double(double, double)>& op) {
    if (is_bounded()) {
      for (Row* bound : {&low, &high}) *bound = combined(*bound, by, op);
    }
    offset = combined(offset, by, op);
  }

  void scale(const Row& by, const std::function<double(double, double)>& op) {
    for (auto& [x, factor] : terms) factor = combined(factor, by, op);
    move(by, op);
  }

  bool fits_float32() const {
    const auto fits = [](double x) { return x == 0 || std::isnormal(static_cast<float>(x)); };
    return lies_within(offset, -max_offset, max_offset) &&
           std::ranges::all_of(
               terms, [&](const auto& term) { return std::ranges::all_of(term.second, fits); });
  }

  std::vector<std::pair<Value, Row>> terms;
  Row offset{0};
  Row low{-infinity};
  Row high{infinity};
};

/// The codes that `steps` would round to in any case, or null.
Value same_codes(const Affine& steps, double zero, DType type) {
  const auto& [x, factor] = steps.terms[0];
  const bool is_same = steps.terms.size() == 1 && x->is(prim::cast(DType::F32)) &&
                       x->operands[0].dtype() == type && lies_within(factor, 1 - 1e-6, 1 + 1e-6) &&
                       lies_within(steps.offset, -zero - 0.25, -zero + 0.25);
  return is_same ? x->operands[0] : Value();
}

Value rounded(const Affine& steps, double zero, DType type) {
  const double least = (is_signed(type) ? INT8_MIN : 0) - zero;
  const bool needs_low = !lies_within(steps.low, -infinity, least + 0.25);
  const bool needs_high = !lies_within(steps.high, least + UINT8_MAX - 0.25, infinity);
  if (const Value same = same_codes(steps, zero, type); same && !needs_low && !needs_high)
    return same;
  Value sum =
      lies_within(steps.offset, 0, 0) ? Value() : row_like(steps.terms[0].first, steps.offset);
  for (const auto& [x, factor] : steps.terms) {
    const Value by = row_like(x, factor);
    sum = sum ? x.graph().add(prim::scale_and_shift, {x, by, sum}) : x * by;
  }
  if (needs_low) sum = ops::apply(Op::Max, {sum, row_like(sum, steps.low)});
  if (needs_high) sum = ops::apply(Op::Min, {sum, row_like(sum, steps.high)});
  return ops::quantise(sum, zero == 0 ? Value() : ops::scalar_like(sum, zero), type);
}

class ScaleMerger {
 public:
  explicit ScaleMerger(const Graph& graph) : uses_(count_uses(graph)), made_(uses_.size()) {}

  Value operator()(Graph& /*out*/, const Node& node, const Values& operands) {
    for (size_t i = 0; i < operands.size(); ++i) made_[node.operands[i]->id] = operands[i];
    const Value x(&node);
    if (const std::optional<Rounding> rounding = Rounding::of(x)) {
      const Affine steps = affine(rounding->steps);
      // A model's input is divided as its file says. Pixels are few numbers, so a tie would be
      // many.
      if (!steps.fits_float32() || steps.terms[0].first->is(prim::input)) return {};
      return rounded(steps, static_cast<double>(rounding->zero), x.dtype());
    }
    if (x.dtype() != DType::F32 || operands.size() != 2 || !elementwise_op(node)) return {};
    // What others read too is computed in any case, but decoding is done anew for each reader.
    if (uses_[node.id] != 1 && !decoded_codes(x)) return {};
    if (std::optional<Affine> form = extend(node)) forms_.emplace(node.id, *std::move(form));
    return {};
  }

 private:
  Affine affine(Value old) const {
    const auto found = forms_.find(old->id);
    return found == forms_.end() ? Affine(made_[old->id]) : found->second;
  }

  Affine unbounded(Value old) const {
    Affine form = affine(old);
    return form.is_bounded() ? Affine(made_[old->id]) : form;
  }

  std::optional<Affine> extend(const Node& node) const {
    const Op op = elementwise_op(node).value();
    Value x = node.operands[0];
    Value other = node.operands[1];
    if ((op == Op::Add || op == Op::Mul) && row_constant(x)) std::swap(x, other);
    const std::optional<Row> row = finite_row(other);
    if (!row) return op == Op::Add ? sum_of(unbounded(x), unbounded(other)) : std::nullopt;
    const bool keeps_order = std::ranges::min(*row) > 0 || (op != Op::Mul && op != Op::Div);
    Affine form = keeps_order ? affine(x) : unbounded(x);
    const auto hold = [&](const auto& extreme) {
      for (Row* bound : {&form.low, &form.high}) *bound = combined(*bound, *row, extreme);
    };
    switch (op) {
      case Op::Add: form.move(*row, std::plus()); break;
      case Op::Sub: form.move(*row, std::minus()); break;
      case Op::Mul: form.scale(*row, std::multiplies()); break;
      case Op::Div: form.scale(*row, std::divides()); break;
      case Op::Max: hold(std::ranges::max); break;
      case Op::Min: hold(std::ranges::min); break;
      default: return std::nullopt;
    }
    return form;
  }

  static std::optional<Affine> sum_of(Affine a, const Affine& b) {
    if (a.terms.size() + b.terms.size() > max_terms) return std::nullopt;
    a.terms.insert(a.terms.end(), b.terms.begin(), b.terms.end());
    a.move(b.offset, std::plus());
    return a;
  }

  // All are by the ids of old nodes, and have values of the new graph.
  std::vector<int> uses_;
  Values made_;
  std::map<size_t, Affine> forms_;
};

}  // namespace

Graph merge_scales(const Graph& graph) {
  return has_integer_convs(graph) ? rewrite(graph, ScaleMerger(graph)) : remove_dead_nodes(graph);
}

}  // namespace trivet
