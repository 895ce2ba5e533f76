// The canonical form of a Dim, and the operations that keep to sums of products.
#include "ir/expr/dim.h"

#include <algorithm>
#include <atomic>
#include <iterator>

#include "ir/expr/range.h"
#include "support/error.h"

namespace trivet {
namespace {

// A few products of sums multiply out to millions of terms, and a few squares to as many factors.
constexpr size_t max_terms = 4096;
constexpr size_t max_factors = 64;

void check_terms(bool few) {
  require(few,
          "a size's formula has more than {} terms: if the sizes have names, fix some with dims=",
          max_terms);
}

template <class T>
int order(const T& a, const T& b) {
  if (a < b) return -1;
  return b < a ? 1 : 0;
}

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a size does not fit in 64 bits");
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "a size does not fit in 64 bits");
  return product;
}

/// Higher degrees come first, which polynomial division relies on.
int compare_factors(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return order(b.factors.size(), a.factors.size());
  for (size_t i = 0; i < a.factors.size(); ++i) {
    if (const int c = compare(*a.factors[i], *b.factors[i])) return c;
  }
  return 0;
}

void append_scaled(std::vector<Term>& terms, const Dim& d, int64_t scale) {
  if (scale == 0) return;
  for (const Term& term : d.terms())
    terms.push_back({checked_mul(term.scale, scale), term.factors});
}

Dim rebuild(const Atom& atom, const Dim& left, const Dim& right) {
  switch (atom.kind) {
    case Atom::Kind::Div: return left / right;
    case Atom::Kind::Mod: return left % right;
    case Atom::Kind::Min: return min(left, right);
    default: return max(left, right);
  }
}

const Dim* find(const Bindings& bindings, const Atom& leaf) {
  for (auto pair = bindings.rbegin(); pair != bindings.rend(); ++pair) {
    const Atom* symbol = pair->first.atom();
    if (symbol != nullptr && compare(*symbol, leaf) == 0) return &pair->second;
  }
  return nullptr;
}

Dim substitute(const std::shared_ptr<const Atom>& atom, const Bindings& bindings) {
  if (atom->is_leaf()) {
    const Dim* found = find(bindings, *atom);
    return found != nullptr ? *found : Dim(atom);
  }
  const Dim left = substitute(atom->left, bindings);
  const Dim right = substitute(atom->right, bindings);
  return left == atom->left && right == atom->right ? Dim(atom) : rebuild(*atom, left, right);
}

int64_t evaluate(const Atom& atom, const Bindings& bindings) {
  if (!atom.is_leaf()) {
    return rebuild(atom, evaluate(atom.left, bindings), evaluate(atom.right, bindings)).value();
  }
  if (atom.is_abbreviation()) return evaluate(atom.left, bindings);
  const Dim* found = find(bindings, atom);
  invariant(found != nullptr, "a symbol has no value");
  return found->value();
}

}  // namespace

Dim::Dim(std::shared_ptr<const Atom> atom)
    : offset_(0), terms_(std::make_shared<std::vector<Term>>(1, Term{1, {std::move(atom)}})) {}

Dim::Dim(std::vector<Term> terms, int64_t offset) : offset_(offset) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset_ = checked_add(offset_, term.scale);
    } else if (!merged.empty() && compare_factors(merged.back(), term) == 0) {
      merged.back().scale = checked_add(merged.back().scale, term.scale);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.scale == 0; });
  if (merged.empty()) return;
  // The least int64_t has no magnitude, which dividing by a term needs.
  for (const Term& term : merged) checked_mul(term.scale, -1);
  check_terms(merged.size() <= max_terms);
  require(merged[0].factors.size() <= max_factors, "a size is a product of more than {} sizes",
          max_factors);
  terms_ = std::make_shared<std::vector<Term>>(std::move(merged));
}

Dim Dim::symbol(std::string name, Range range) {
  return Dim(std::make_shared<Atom>(Atom{Atom::Kind::Symbol, range, std::move(name)}));
}

Dim Dim::variable(const Dim& extent) {
  static std::atomic<uint64_t> next_id;
  if (extent.is_constant() && extent.value() <= 1) return 0;
  const Range range{0, std::max<int64_t>((extent - 1).range().max, 0)};
  return Dim(std::make_shared<Atom>(Atom{Atom::Kind::Variable, range, "", next_id++, extent}));
}

int64_t Dim::value() const {
  invariant(is_constant(), "a symbolic size was taken for a constant");
  return offset_;
}

std::span<const Term> Dim::terms() const {
  return terms_ ? std::span<const Term>(*terms_) : std::span<const Term>();
}

const Atom* Dim::atom() const {
  if (offset_ != 0 || !terms_ || terms_->size() != 1) return nullptr;
  const Term& term = terms_->front();
  return term.scale == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

Range Dim::range() const {
  Range sum{offset_, offset_};
  for (const Term& term : terms()) {
    Range product{term.scale, term.scale};
    for (const auto& factor : term.factors) product = product * factor->range;
    sum = sum + product;
  }
  return sum;
}

int compare(const Atom& a, const Atom& b) {
  if (&a == &b) return 0;
  if (a.kind != b.kind) return order(a.kind, b.kind);
  if (a.kind == Atom::Kind::Symbol) return a.name.compare(b.name);
  if (a.kind == Atom::Kind::Variable) return order(a.id, b.id);
  const int c = compare(a.left, b.left);
  return c != 0 ? c : compare(a.right, b.right);
}

int compare(const Dim& a, const Dim& b) {
  const std::span<const Term> left = a.terms();
  const std::span<const Term> right = b.terms();
  if (left.size() != right.size()) return order(right.size(), left.size());
  for (size_t i = 0; left.data() != right.data() && i < left.size(); ++i) {
    if (const int c = compare_factors(left[i], right[i])) return c;
    if (const int c = order(left[i].scale, right[i].scale)) return c;
  }
  return order(a.offset(), b.offset());
}

bool DimOrder::operator()(const Dims& a, const Dims& b) const {
  return std::ranges::lexicographical_compare(a, b, *this);
}

Dim operator+(const Dim& a, const Dim& b) {
  const int64_t offset = checked_add(a.offset(), b.offset());
  if (a.is_constant() && b.is_constant()) return offset;
  if (a == 0) return b;
  if (b == 0) return a;
  std::vector<Term> terms;
  append_scaled(terms, a, 1);
  append_scaled(terms, b, 1);
  return {std::move(terms), offset};
}

Dim operator-(const Dim& a) { return a * -1; }
Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  const int64_t offset = checked_mul(a.offset(), b.offset());
  if (a.is_constant() && b.is_constant()) return offset;
  if (a == 1) return b;
  if (b == 1) return a;
  check_terms(a.terms().size() * b.terms().size() <= 4 * max_terms);  // Some may yet merge.
  std::vector<Term> terms;
  append_scaled(terms, a, b.offset());
  append_scaled(terms, b, a.offset());
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) {
      Term& product = terms.emplace_back(Term{checked_mul(x.scale, y.scale), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(product.factors),
                         [](const auto& p, const auto& q) { return compare(*p, *q) < 0; });
    }
  }
  return {std::move(terms), offset};
}

Split split(const Dim& d, const Atom& atom) {
  std::vector<Term> with;
  std::vector<Term> without;
  for (Term term : d.terms()) {
    const auto found = std::ranges::find_if(
        term.factors, [&](const auto& factor) { return compare(*factor, atom) == 0; });
    const bool has = found != term.factors.end();
    if (has) term.factors.erase(found);
    (has ? with : without).push_back(std::move(term));
  }
  return {Dim(std::move(with), 0), Dim(std::move(without), d.offset())};
}

int64_t weight(const Dim& d) {
  int64_t total = 0;
  for (const Term& term : d.terms()) {
    for (const auto& factor : term.factors) total += factor->weight;
  }
  return total;
}

bool depends_on(const Dim& d, const Dim& symbol) {
  const Atom* leaf = symbol.atom();
  if (leaf == nullptr) return false;
  for (const Term& term : d.terms()) {
    for (const auto& factor : term.factors) {
      if (factor->is_leaf()
              ? compare(*factor, *leaf) == 0
              : depends_on(factor->left, symbol) || depends_on(factor->right, symbol)) {
        return true;
      }
    }
  }
  return false;
}

bool any_variable(const Dim& d, const std::function<bool(const Dim&)>& test) {
  for (const Term& term : d.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind == Atom::Kind::Variable && (!test || test(Dim(atom)))) return true;
      if (!atom->is_leaf() && (any_variable(atom->left, test) || any_variable(atom->right, test)))
        return true;
    }
  }
  return false;
}

Dim substitute(const Dim& d, const Bindings& bindings) {
  if (d.atom() != nullptr) return substitute(d.terms()[0].factors[0], bindings);
  std::vector<Term> terms;
  int64_t offset = d.offset();
  for (const Term& term : d.terms()) {
    Dim product = term.scale;
    for (const auto& factor : term.factors) product = product * substitute(factor, bindings);
    append_scaled(terms, product, 1);
    offset = checked_add(offset, product.offset());
  }
  return recombine({std::move(terms), offset});
}

Dims substitute(const Dims& dims, const Bindings& bindings) {
  Dims result;
  result.reserve(dims.size());
  for (const Dim& d : dims) result.push_back(substitute(d, bindings));
  return result;
}

int64_t evaluate(const Dim& d, const Bindings& bindings) {
  int64_t sum = d.offset();
  for (const Term& term : d.terms()) {
    int64_t product = term.scale;
    for (const auto& factor : term.factors) {
      product = checked_mul(product, evaluate(*factor, bindings));
    }
    sum = checked_add(sum, product);
  }
  return sum;
}

}  // namespace trivet
