// Symbolic integers: the dims of tensors, and the indices into them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace trivet {

struct Atom;
struct Term;

/// Inclusive bounds. The ends of int64_t stand for "unbounded".
struct Range {
  int64_t min;
  int64_t max;
};

/// The largest value that a named dim can take.
inline constexpr int64_t max_dim = int64_t{1} << 40;

/// An integer in canonical form: a constant plus a sorted sum of products of atoms. Every operation
/// simplifies, so sums and products that are equal compare equal. Overflow is a ModelError, and so
/// is a formula past the limits of docs/reference/limits.md.
class Dim {
 public:
  Dim(int64_t value = 0) : offset_(value) {}
  explicit Dim(std::shared_ptr<const Atom> atom);
  /// Takes terms in any order.
  Dim(std::vector<Term> terms, int64_t offset);

  /// A dim that is known when the model runs. Dims of one name are the same.
  static Dim symbol(std::string name, Range range = {0, max_dim});

  /// A new variable that runs over [0, extent). It is the constant 0 if it can be nothing else.
  static Dim variable(const Dim& extent);

  bool is_constant() const { return terms_ == nullptr; }
  /// The value of a constant.
  int64_t value() const;
  /// The constant term.
  int64_t offset() const { return offset_; }
  std::span<const Term> terms() const;
  /// The atom, if this is one and nothing more.
  const Atom* atom() const;
  Range range() const;

 private:
  int64_t offset_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

using Dims = std::vector<Dim>;

/// What a sum of products cannot break down further.
struct Atom {
  enum class Kind : uint8_t { Symbol, Variable, Div, Mod, Min, Max };
  Kind kind;
  Range range;
  std::string name;  ///< Of a dim.
  uint64_t id = 0;   ///< Of a variable.
  Dim left;          ///< The first operand, a variable's extent, or what a dim abbreviates.
  Dim right;
  int64_t weight = 0;  ///< How many operations it takes, those in its operands included.
  int depth = 0;       ///< How many lie one inside another, behind abbreviations too.

  bool is_abbreviation() const { return kind == Kind::Symbol && !left.is_constant(); }
  bool is_leaf() const { return kind == Kind::Symbol || kind == Kind::Variable; }
};

struct Term {
  int64_t scale;
  std::vector<std::shared_ptr<const Atom>> factors;  ///< Sorted.
};

/// Total orders on structure. They say nothing about values.
int compare(const Atom& a, const Atom& b);
int compare(const Dim& a, const Dim& b);
inline bool operator==(const Dim& a, const Dim& b) { return compare(a, b) == 0; }

struct DimOrder {
  bool operator()(const Dim& a, const Dim& b) const { return compare(a, b) < 0; }
  bool operator()(const Dims& a, const Dims& b) const;
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);

/// These three round down. The divisor must not be negative, and where it is 0 the result is
/// unspecified: that arises only in the indices of empty tensors.
Dim operator/(const Dim& a, const Dim& b);
Dim operator%(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);

Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

/// True only if `a <= b` for all values of their symbols. False means "not shown".
bool proves_le(const Dim& a, const Dim& b);

/// `d` as `scale * atom + rest`, where `rest` holds the terms that lack the factor.
struct Split {
  Dim scale;
  Dim rest;
};
Split split(const Dim& d, const Atom& atom);

/// How many divisions, remainders, minima and maxima `d` takes.
int64_t weight(const Dim& d);

/// Whether the dim or variable `symbol` occurs in `d`. A constant occurs nowhere.
bool depends_on(const Dim& d, const Dim& symbol);

/// Whether `d` has a variable, or one that passes `test` if that is given.
bool any_variable(const Dim& d, const std::function<bool(const Dim&)>& test = {});

/// Pairs of a symbol and its replacement. A pair whose first is a constant does nothing.
using Bindings = std::vector<std::pair<Dim, Dim>>;

/// This, like `depends_on`, does not look into abbreviated dims.
Dim substitute(const Dim& d, const Bindings& bindings);
Dims substitute(const Dims& dims, const Bindings& bindings);

/// Puts together again what `/` and `%` took apart: `4*(x/4) + x%4` becomes `x`.
Dim recombine(Dim d);

/// The value of `d`, where `bindings` gives each of its symbols a constant. The last pair wins.
int64_t evaluate(const Dim& d, const Bindings& bindings);

std::string to_text(const Dim& d);
std::string to_text(const Dims& dims);

}  // namespace trivet
