// The simplifier of sizes and indices, against plain integer arithmetic.
#include "compiler/helpers.h"
#include "ir/expr/formula.h"
#include "ir/graph/scanner.h"

namespace trivet::test {
namespace {

/// An expression as the simplifier left it, beside its value at each of a set of points, which is
/// computed without the simplifier.
struct Formula {
  std::string text;
  Dim dim;
  Ints values;
};

int64_t round_down(int64_t a, int64_t b) { return std::floor(static_cast<double>(a) / b); }

struct Operator {
  const char* name;
  Dim (*on_dims)(const Dim&, const Dim&);
  int64_t (*on_integers)(int64_t, int64_t);
  bool divides = false;
};

const std::vector<Operator> operators{
    {"+", trivet::operator+, [](int64_t a, int64_t b) { return a + b; }},
    {"-", trivet::operator-, [](int64_t a, int64_t b) { return a - b; }},
    {"*", trivet::operator*, [](int64_t a, int64_t b) { return a * b; }},
    {"min", min, [](int64_t a, int64_t b) { return std::min(a, b); }},
    {"max", max, [](int64_t a, int64_t b) { return std::max(a, b); }},
    {"/", trivet::operator/, round_down, true},
    {"%", operator%, [](int64_t a, int64_t b) { return a - b * round_down(a, b); }, true}};

class Formulas {
 public:
  static constexpr int point_count = 12;

  Formulas(uint64_t seed, bool with_variables) : random_(seed) {
    add_leaf(Dim::symbol("a"), 0, 9);
    add_leaf(Dim::symbol("b", {1, max_dim}), 1, 6);
    add_leaf(Dim::symbol("c", {2, 5}), 2, 5);
    if (!with_variables) return;
    add_leaf(Dim::variable(4), 0, 3);
    add_leaf(Dim::variable(leaves[1].dim), 0, leaves[1].dim - 1);
    // The extent of a variable may depend on an older one.
    add_leaf(Dim::variable(leaves[2].dim + leaves[3].dim), 0, leaves[2].dim + leaves[3].dim - 1);
  }

  Formula any(int depth) {
    if (depth == 0 || random_.one_in(6)) {
      return random_.one_in(3) ? number(random_.between(-4, 8)) : random_.pick(leaves);
    }
    const Operator op = random_.pick(operators);
    const Formula left = any(depth - 1);
    return combine(op, left, op.divides ? divisor() : any(depth - 1));
  }

  std::vector<Bindings> points = std::vector<Bindings>(point_count);
  std::vector<Formula> leaves;

 private:
  static Formula number(int64_t value) {
    return {std::to_string(value), value, Ints(point_count, value)};
  }

  static Formula combine(const Operator& op, const Formula& a, const Formula& b) {
    Formula result{fmt::format("({} {} {})", a.text, op.name, b.text), op.on_dims(a.dim, b.dim)};
    for (int i = 0; i < point_count; ++i) {
      result.values.push_back(op.on_integers(a.values[i], b.values[i]));
    }
    return result;
  }

  Formula divisor() {
    if (random_.one_in(2)) return number(random_.pick<int64_t>({1, 2, 3, 4, 6, 8}));
    const Formula& size = leaves[random_.between(1, 2)];
    if (random_.one_in(2)) return size;
    const Operator& plus_or_times = operators[2 * random_.between(0, 1)];
    return combine(plus_or_times, size, divisor());
  }

  void add_leaf(const Dim& leaf, int64_t low, const Dim& high) {
    Formula& formula = leaves.emplace_back(Formula{to_text(leaf), leaf});
    for (Bindings& point : points) {
      formula.values.push_back(random_.between(low, evaluate(high, point)));
      point.emplace_back(leaf, formula.values.back());
    }
  }

  Random random_;
};

void for_random_formulas(const std::function<void(Formulas&, const Formula&)>& check,
                         bool with_variables = true) {
  for (uint64_t seed = 0; seed < 4000 && !testing::Test::HasFailure(); ++seed) {
    Formulas formulas(seed, with_variables);
    const Formula f = formulas.any(4);
    SCOPED_TRACE(fmt::format("seed {}: {} became {}", seed, f.text, f.dim));
    check(formulas, f);
  }
}

void expect_values(const Dim& d, const Formulas& formulas, const Formula& f) {
  Ints values;
  for (const Bindings& point : formulas.points) values.push_back(evaluate(d, point));
  EXPECT_EQ(values, f.values) << "of " << to_text(d);
}

Dim rebuilt(const Dim& d);

Dim rebuilt(const std::shared_ptr<const Atom>& atom) {
  switch (atom->kind) {
    case Atom::Kind::Div: return rebuilt(atom->left) / rebuilt(atom->right);
    case Atom::Kind::Mod: return rebuilt(atom->left) % rebuilt(atom->right);
    case Atom::Kind::Min: return min(rebuilt(atom->left), rebuilt(atom->right));
    case Atom::Kind::Max: return max(rebuilt(atom->left), rebuilt(atom->right));
    default: return Dim(atom);
  }
}

/// Applies each operation of `d` to its operands again.
Dim rebuilt(const Dim& d) {
  Dim sum = d.offset();
  for (const Term& term : d.terms()) {
    Dim product = term.scale;
    for (const auto& atom : term.factors) product = product * rebuilt(atom);
    sum = sum + product;
  }
  return sum;
}

TEST(RandomDims, KeepTheirValues) {
  for_random_formulas([](Formulas& formulas, const Formula& f) {
    expect_values(f.dim, formulas, f);
    expect_values(recombine(f.dim), formulas, f);
  });
}

TEST(RandomDims, KeepTheirValuesAsFormulas) {
  for_random_formulas([](Formulas& formulas, const Formula& f) {
    Ints results;
    for (const Bindings& point : formulas.points) {
      Slots slots;
      const trivet::Formula formula(f.dim, point, slots);
      Ints values(1 + point.size());
      for (const auto& [leaf, value] : point) values[slots.of(leaf)] = value.value();
      results.push_back(formula(values));
    }
    EXPECT_EQ(results, f.values);
  });
}

TEST(RandomDims, LieWithinTheirRanges) {
  for_random_formulas([](Formulas&, const Formula& f) {
    EXPECT_LE(f.dim.range().min, std::ranges::min(f.values));
    EXPECT_GE(f.dim.range().max, std::ranges::max(f.values));
  });
}

TEST(RandomDims, ProveOnlyWhatIsTrue) {
  int proofs = 0;
  for_random_formulas([&](Formulas& formulas, const Formula& f) {
    const Formula g = formulas.any(2);
    Ints gaps;
    for (size_t i = 0; i < f.values.size(); ++i) gaps.push_back(g.values[i] - f.values[i]);
    // These are the nearest claims that some point refutes.
    const auto [least, most] = std::ranges::minmax(gaps);
    EXPECT_FALSE(proves_le(f.dim + least + 1, g.dim)) << g.text;
    EXPECT_FALSE(proves_le(g.dim, f.dim + most - 1)) << g.text;
    proofs += proves_le(f.dim + least, g.dim) ? 1 : 0;
  });
  EXPECT_GT(proofs, 500) << "refusing everything would be sound too";
}

TEST(RandomDims, SubstituteAsTheyEvaluate) {
  for_random_formulas([](Formulas& formulas, const Formula& f) {
    const Dim a = formulas.leaves[0].dim;
    const Dim replacement = max(formulas.any(2).dim, 0);
    const Dim replaced = substitute(f.dim, {{a, replacement}});
    for (size_t i = 0; i < formulas.points.size(); ++i) {
      Bindings point = formulas.points[i];
      EXPECT_EQ(substitute(f.dim, point), f.values[i]);
      const int64_t value = evaluate(replaced, point);
      point.emplace_back(a, evaluate(replacement, point));
      EXPECT_EQ(value, evaluate(f.dim, point)) << "with a = " << to_text(replacement);
    }
  });
}

TEST(RandomDims, HaveNothingLeftToSimplify) {
  for_random_formulas([](Formulas&, const Formula& f) {
    EXPECT_EQ(rebuilt(f.dim), f.dim);
    EXPECT_EQ(recombine(recombine(f.dim)), recombine(f.dim));
  });
}

TEST(RandomDims, PrintAndParseBack) {
  for_random_formulas(
      [](Formulas& formulas, const Formula& f) {
        const std::string text = to_text(f.dim);
        const std::map<std::string, int64_t> none;
        expect_values(Scanner(text, none).dim(), formulas, f);
      },
      /*with_variables=*/false);
}

const Dim batch = Dim::symbol("batch");
const Dim seq = Dim::symbol("seq");

TEST(Dims, AreCanonical) {
  EXPECT_EQ((batch + 1) * (batch - 1), batch * batch - 1);
  EXPECT_EQ(seq * batch - batch * seq, 0);
  EXPECT_EQ(min(batch, seq), min(seq, batch));
  EXPECT_EQ(batch * seq * 768 / (seq * 64), batch * 12);
  EXPECT_EQ(seq / 2 / 3, seq / 6);
  EXPECT_EQ(seq % 12 % 4, seq % 4);
  EXPECT_EQ(to_text(2 * seq - Dim::symbol("a b") - 1), R"(-"a b"+2*seq-1)");
}

TEST(Dims, RoundDown) {
  EXPECT_EQ(Dim(-7) / 2, -4);
  EXPECT_EQ(Dim(-7) % 2, 1);
  EXPECT_EQ(ceil_div(Dim(-7), 2), -3);
}

TEST(Dims, RefuseToOverflow) {
  EXPECT_THAT([] { return Dim(max_dim) * max_dim; }, fails_with("does not fit in 64 bits"));
  EXPECT_FALSE(proves_le(batch * batch * batch, std::numeric_limits<int64_t>::max() - 1));
}

TEST(Dims, ComeBackFromAReshape) {
  for (const Dims& shape : {Dims{2, 3, 4}, Dims{batch, seq, 12, 64}, Dims{5, 1, seq, batch}}) {
    const Dims index = variables(shape);
    EXPECT_EQ(unflatten(dot(index, dense_strides(shape)), shape), index);
    const Dim position = Dim::variable(product(shape));
    EXPECT_EQ(dot(unflatten(position, shape), dense_strides(shape)), position);
  }
}

TEST(Dims, ShowThatLanesStayInARow) {
  const Dim vector = Dim::variable(96);
  const Dim lane = Dim::variable(8);
  const Dim column = vector * 8 + lane;
  EXPECT_EQ(column / 64, vector / 8);
  EXPECT_EQ(column % 64, vector % 8 * 8 + lane);
  EXPECT_TRUE(depends_on(column / 60, lane));
}

TEST(Dims, ShowThatTilesStayInBounds) {
  const Dim last = Dim::variable(seq / 8) * 8 + Dim::variable(8);
  EXPECT_TRUE(proves_le(last, seq - 1));
  EXPECT_FALSE(proves_le(last, seq - 2));
  EXPECT_FALSE(proves_le(Dim::variable(ceil_div(seq, 8)) * 8 + Dim::variable(8), seq - 1));
}

}  // namespace
}  // namespace trivet::test
