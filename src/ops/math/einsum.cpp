#include "ops/math/einsum.h"

#include <algorithm>
#include <map>

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// A character for each axis. An ellipsis stands for ..., 3, 2, 1, which come before all letters.
using Labels = std::string;

/// Stands in for a symbolic dim, when the costs of products are compared.
constexpr double likely_size = 64;

/// The search for the cheapest pair looks at no more operands than this.
constexpr size_t search_width = 8;

struct Operand {
  Value value;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

Labels within(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

// The equation.

/// A term's labels, where its ellipsis, if it has one, stands for `hidden` axes.
Labels expand(std::string_view term, int64_t hidden) {
  const size_t ellipsis = term.find("...");
  Labels letters(term);
  if (ellipsis != Labels::npos) letters.erase(ellipsis, 3);
  require(std::ranges::all_of(letters, is_letter),
          "the term {} must be letters, with one \"...\" at most", quote(term));
  for (char label = 1; ellipsis != Labels::npos && label <= hidden; ++label) {
    letters.insert(ellipsis, 1, label);
  }
  return letters;
}

std::vector<Operand> label_operands(std::string_view terms, const Values& values) {
  const int64_t count = std::ranges::count(terms, ',') + 1;
  require(count == std::ssize(values), "the equation has {} terms for {} operands", count,
          values.size());
  std::vector<Operand> operands;
  for (const Value value : values) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const Labels labels = expand(term, value.rank() - std::ranges::count_if(term, is_letter));
    require(std::ssize(labels) == value.rank(), "the term {} does not fit {}", quote(term),
            value.type());
    require(value.dtype() == values[0].dtype() && value.dtype() != DType::Bool,
            "{} cannot be multiplied by {}", values[0].type(), value.type());
    operands.push_back({value, labels});
  }
  return operands;
}

/// With no `term`, the result has the ellipsis, and then the letters that occur once, in order.
Labels label_result(std::optional<std::string_view> term, const std::vector<Operand>& operands) {
  std::map<char, int> counts;
  for (const Operand& operand : operands) {
    for (const char label : operand.labels) ++counts[label];
  }
  std::string implied = "...";
  int64_t hidden = 0;
  for (const auto& [label, count] : counts) {
    if (!is_letter(label)) ++hidden;
    if (is_letter(label) && count == 1) implied += label;
  }
  const Labels labels = expand(term.value_or(implied), hidden);
  for (const char label : labels) {
    require(counts.erase(label) == 1, "the result's {} is given twice, or is no operand's",
            quote(std::string(1, label)));
  }
  return labels;
}

// One operand.

Axes axes_of(const Operand& x, const Labels& labels) {
  Axes axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(x.labels.find(label)));
  return axes;
}

Dims shape_of(const Operand& x, const Labels& labels) {
  return permute(x.value.shape(), axes_of(x, labels));
}

/// With an axis for each of `labels`, which include its own.
Value arrange(const Operand& x, const Labels& labels) {
  Dims shape;
  for (const char label : labels) {
    shape.push_back(has(x.labels, label) ? shape_of(x, {label})[0] : 1);
  }
  return reshape(transpose(x.value, axes_of(x, within(labels, x.labels))), shape);
}

/// Sums over the labels that are not `kept`.
Operand sum_others(const Operand& x, const Labels& kept) {
  const Axes axes = axes_of(x, without(x.labels, kept));
  return axes.empty() ? x : Operand{squeeze(sum(x.value, axes), axes), within(x.labels, kept)};
}

/// The elements whose last two coordinates are equal. They are every (n + 1)th of their matrix.
Value diagonal(Value x) {
  const Dims rest = part(x.shape(), 0, -2);
  const Dim n = x.dim(-1);
  x = reshape(conform(x, join(rest, {n, n}), "an operand with a repeated letter"),
              join(rest, {n * n}));
  return slice(x, Dims(x.rank(), 0), join(Dims(rest.size(), 1), {n + 1}), join(rest, {n}));
}

/// Leaves each label with one axis.
Operand take_diagonals(const Operand& x) {
  for (const char label : x.labels) {
    const auto first = static_cast<int64_t>(x.labels.find(label));
    const auto last = static_cast<int64_t>(x.labels.rfind(label));
    if (first == last) continue;
    Axes order = axis_range(0, x.value.rank());
    std::erase_if(order, [&](int64_t axis) { return axis == first || axis == last; });
    order.insert(order.end(), {first, last});
    Labels labels = x.labels;
    labels.erase(last, 1).erase(first, 1);
    return take_diagonals({diagonal(transpose(x.value, order)), labels + label});
  }
  return x;
}

/// Gives each label one size. An axis of 1 that would be stretched is dropped instead.
void broadcast(std::vector<Operand>& operands) {
  std::map<char, Dims> sizes;
  for (const Operand& x : operands) {
    for (const char label : x.labels) {
      sizes[label] = broadcast_shapes(x.value.graph(), sizes[label], shape_of(x, {label}));
    }
  }
  for (Operand& x : operands) {
    Labels kept;
    Dims shape;
    for (const char label : x.labels) {
      if (shape_of(x, {label})[0] == 1 && sizes[label][0] != 1) continue;
      kept += label;
      shape.push_back(sizes[label][0]);
    }
    x = {broadcast_to(reshape(x.value, shape_of(x, kept)), shape), kept};
  }
}

// Pairs.

/// Whether `x` is a constant, or comes from nothing but one.
bool is_weight(Value x) {
  while (x->operands.size() == 1) x = x->operands[0];
  return x->is(prim::constant);
}

/// Whether `a` should give a product its columns. Weights come first; after them, it is best if
/// the columns run along the result's last axis, so that they are stored in vectors.
bool belongs_on_right(const Operand& a, const Operand& b, const Labels& result) {
  const Labels own = without(a.labels, b.labels);
  if (is_weight(a.value) != is_weight(b.value)) return is_weight(a.value);
  return !result.empty() && has(own, result.back()) && !without(b.labels, a.labels).empty();
}

/// The product, summed over the labels that both have and that are not `kept`.
Operand contract(const Operand& a, const Operand& b, const Labels& kept) {
  const Labels shared = within(a.labels, b.labels);
  const Labels batch = within(shared, kept);
  const Labels depth = without(shared, kept);
  const Labels rows = without(a.labels, shared);
  const Labels columns = without(b.labels, shared);
  if (depth.empty() || columns.empty()) {  // A microkernel would have nothing to reuse.
    const Labels all = a.labels + columns;
    const Value left = arrange(a, all);
    return sum_others({left * arrange(b, all), all}, kept);
  }
  const auto matrices = [&](const Operand& x, const Labels& down, const Labels& across) {
    const Dims matrix{product(shape_of(x, down)), product(shape_of(x, across))};
    return reshape(arrange(x, batch + down + across), join(shape_of(x, batch), matrix));
  };
  const Value left = matrices(a, rows, depth);
  const Value y = matmul(left, matrices(b, depth, columns));
  return {reshape(y, join(shape_of(a, batch + rows), shape_of(b, columns))),
          batch + rows + columns};
}

/// How many multiplications the product takes.
double cost(const Operand& a, const Operand& b) {
  double total = 1;
  for (const Dim& size : join(a.value.shape(), shape_of(b, without(b.labels, a.labels)))) {
    total *= size.is_constant() ? static_cast<double>(size.value()) : likely_size;
  }
  return total;
}

/// Removes the two operands whose product is cheapest, and returns them in their order.
std::pair<Operand, Operand> take_cheapest_pair(std::vector<Operand>& operands) {
  size_t first = 0;
  size_t second = 1;
  for (size_t j = 2; j < std::min(operands.size(), search_width); ++j) {
    for (size_t i = 0; i < j; ++i) {
      if (cost(operands[i], operands[j]) >= cost(operands[first], operands[second])) continue;
      first = i;
      second = j;
    }
  }
  std::pair pair{operands[first], operands[second]};
  operands.erase(operands.begin() + second);
  operands.erase(operands.begin() + first);
  return pair;
}

}  // namespace

Value einsum(std::string_view equation, const Values& values) {
  std::string spaceless(equation);
  std::erase(spaceless, ' ');
  const std::string_view text = spaceless;
  const size_t arrow = text.find("->");
  std::vector<Operand> operands = label_operands(text.substr(0, arrow), values);
  const Labels result = label_result(
      arrow == Labels::npos ? std::nullopt : std::optional(text.substr(arrow + 2)), operands);

  for (Operand& x : operands) x = take_diagonals(x);
  broadcast(operands);
  while (operands.size() > 1) {
    auto [a, b] = take_cheapest_pair(operands);
    Labels kept = result;
    for (const Operand& other : operands) kept += without(other.labels, kept);
    a = sum_others(a, kept + b.labels);
    b = sum_others(b, kept + a.labels);
    if (belongs_on_right(a, b, result)) std::swap(a, b);
    operands.insert(operands.begin(), contract(a, b, kept));
  }
  return arrange(sum_others(operands[0], result), result);
}

}  // namespace trivet::ops
