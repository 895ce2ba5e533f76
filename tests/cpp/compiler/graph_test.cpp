// Scalars, the graph and its text, what the builder works out, and lazy constants.
#include <cstring>

#include "compiler/helpers.h"
#include "ir/graph/packed_bits.h"
#include "ir/reference/interpreter.h"
#include "ir/reference/known.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;
using enum DType;

/// The result as text, in which the sign of a zero and a NaN can be compared.
std::string result(Op op, DType type, const std::vector<double>& operands) {
  std::vector<Scalar> scalars;
  for (const double operand : operands) scalars.push_back(make_scalar(type, operand));
  return to_text(compute(op, scalars));
}

TEST(Scalars, WrapAndNeverTrap) {
  EXPECT_EQ(result(Op::Add, I8, {127, 1}), "-128");
  EXPECT_EQ(result(Op::Sub, U64, {0, 1}), "18446744073709551615");
  EXPECT_EQ(result(Op::Abs, I32, {-inf}), "-2147483648");
  EXPECT_EQ(result(Op::Div, I64, {-inf, -1}), "-9223372036854775808");
  EXPECT_EQ(result(Op::Rem, I64, {-inf, -1}), "0");
  EXPECT_EQ(result(Op::Div, I32, {5, 0}), "0");
  EXPECT_EQ(result(Op::Rem, U8, {5, 0}), "0");
  EXPECT_EQ(result(Op::Div, I32, {-7, 2}), "-3");
  EXPECT_EQ(result(Op::Rem, I32, {-7, 2}), "-1");
  EXPECT_EQ(result(Op::Less, U64, {1, inf}), "1");
  EXPECT_EQ(result(Op::Not, Bool, {1}), "0");
  EXPECT_EQ(result(Op::Not, U8, {1}), "254");
}

TEST(Scalars, FollowIeee) {
  for (const Op op : {Op::Min, Op::Max}) {
    EXPECT_EQ(result(op, F32, {nan, 1}), "nan");
    EXPECT_EQ(result(op, F32, {1, nan}), "nan");
  }
  EXPECT_EQ(result(Op::LessEqual, F32, {nan, nan}), "0");
  EXPECT_EQ(result(Op::Round, F32, {2.5}), "2");
  EXPECT_EQ(result(Op::Round, F32, {-0.5}), "-0");
  EXPECT_EQ(result(Op::Div, F32, {-1, 0}), "-inf");
  EXPECT_EQ(result(Op::Add, F32, {0x1p24, 1}), "16777216");
  EXPECT_EQ(result(Op::Add, F64, {0x1p24, 1}), "16777217");
}

TEST(Scalars, Convert) {
  EXPECT_EQ(make_scalar(I32, -2.9).integer, -2);
  EXPECT_EQ(make_scalar(U8, 300).integer, 255);
  EXPECT_EQ(make_scalar(U8, -1).integer, 0);
  EXPECT_EQ(make_scalar(I64, nan).integer, 0);
  EXPECT_EQ(make_scalar(Bool, nan).integer, 1);
  EXPECT_EQ(make_integer(U8, 300).integer, 44);
  EXPECT_EQ(make_integer(Bool, 256).integer, 1);
  EXPECT_EQ(convert(make_integer(U64, -1), F64).real, 0x1p64);
  EXPECT_EQ(convert(make_integer(I64, (int64_t{1} << 53) + 1), U64).integer % 2, 1);
}

TEST(GraphText, PrintsWhatItParsed) {
  const std::string text = R"(graph {
  v0 = input "pixels \"in\"" f32[n,"the width"]
  v1 = input "ids" i32[3]
  v2 = constant f32[6] {0.1, -0, inf, -inf, nan, 1e-45}
  v3 = constant u64[] {18446744073709551615}
  v4 = reshape(v0, shape=[n/2,2*"the width"]) : f32[n/2,2*"the width"] from "Reshape" "pairs"
  v5 = gather(v2, v1, axes=[-1]) : f32[3] from "Gather" "a\\b"
  check min(-n*"the width"+2*"the width"*(n/2),n*"the width"-2*"the width"*(n/2)) "{}" [n]
  output "y" v4
  output "z" v5
}
)";
  const std::string printed = to_text(parse_graph(text, find_primitive));
  EXPECT_THAT(printed, testing::StartsWith(text.substr(0, text.find("  check"))));
  EXPECT_THAT(printed, HasSubstr("cannot be reshaped"));
  EXPECT_EQ(to_text(parse_graph(printed, find_primitive)), printed);
}

TEST(GraphText, TakesValuesForSizes) {
  const Graph graph = parse_graph("graph { x = input f32[n,m] }", find_primitive, {{"n", 4}});
  EXPECT_EQ(to_text(graph.inputs()[0].value.type()), "f32[4,m]");
}

TEST(GraphText, NamesTheLineOfAnError) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"y = frobnicate(x)", "there is no primitive frobnicate"},
      {"y = neg(z)", "z is not defined"},
      {"x = neg(x)", "x is defined twice"},
      {"y = neg(x) : f32[3]", "the type is f32[2,3], not f32[3]"},
      {"y = add(x)", "add takes 2 operands, not 1"},
      {"y = add(x x)", "expected ','"},
      {"y = not(x)", "not is not defined on f32"},
      {"y = transpose(x)", "transpose needs the attribute order"},
      {"y = transpose(x, order=[0], axes=[0])", "transpose has no attribute axes: it takes order"},
      {"y = neg(x, axis=[0])", "neg has no attribute axis: it takes none"},
      {"y = concat(x, axis=[0,0])", "axis has 2 values, where 1 is needed"},
      {"y = concat(x, axis=[m])", "axis must be constant, but is [m]"},
      {"y = transpose(x, order=[0,0])", "[0,0] is not an order"},
      {"y = reshape(x, shape=[5])", "[2,3] cannot be reshaped to [5]"},
      {"y = slice(x, starts=[0,1], steps=[1,1], shape=[2,3])", "a slice from 1 to 3 leaves"},
      {"y = matmul(x, x)", "the shapes do not fit"},
      {"y = constant f32[2] {1}", "1 elements do not make a f32[2]"},
      {"y = constant f32[99] ...", "this constant's elements were left out"},
      {"i = input i64[2]  y = read_size(i, position=[9223372036854775807], sign=[1], defines=[n])",
       "i64[2] has no integer at position"},
      {"y = input f32[(-9223372036854775807*n-n)/(m-n*n)]", "a size does not fit in 64 bits"},
      {"y = input f32[-1]", "a size cannot be -1"}};
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { parse("\nx = input f32[2,3]  # a comment\n" + mistake.first + "\n\n"); },
                fails_with("line 3: " + mistake.second));
  }
}

TEST(GraphText, RefusesEveryTruncation) {
  const std::string text = R"(graph { x = input "\x41" f32[min(n,2)] c = constant i8[1] {-1} })";
  for (size_t length = 0; length < text.size(); ++length) {
    EXPECT_THAT([&] { parse_graph(text.substr(0, length), find_primitive); }, fails_with("line 1"));
  }
}

TEST(Limits, AreErrors) {
  Graph graph;
  const Value widest = graph.input("x", {F32, Dims(max_rank, 1)});
  EXPECT_THAT([&] { ops::unsqueeze(widest, {0}); }, fails_with("rank 17 is over the limit of 16"));
  EXPECT_THAT([&] { graph.input("y", {F32, {int64_t{1} << 31, int64_t{1} << 31}}); },
              fails_with("does not fit in 64 bits"));
  EXPECT_THAT([&] { graph.input("x", {}); }, fails_with("two inputs are named \"x\""));
  EXPECT_THAT([] { parse("x = input f32[" + std::string(100'000, '(')); },
              fails_with("nested more than 64 deep"));
}

class Building : public testing::Test {
 protected:
  Value vector(const Dim& length) {
    return graph.input(std::to_string(graph.inputs().size()), {F32, {length}});
  }
  Value integers(const std::vector<double>& values) {
    return ops::constant(graph, vector_of(I64, values));
  }

  Graph graph;
  const Dim m = Dim::symbol("m");
  const Dim n = Dim::symbol("n");
};

TEST_F(Building, BroadcastsUnknownSizesAsNumPyWould) {
  const Value a = vector(m);
  graph.output("y", a + vector(n));
  for (int64_t i = 0; i <= 3; ++i) {
    for (int64_t j = 0; j <= 3; ++j) {
      const auto run = [&] {
        return interpret(graph, {Random().tensor(F32, {i}), Random().tensor(F32, {j})})[0];
      };
      if (i == j || i == 1 || j == 1) {
        EXPECT_THAT(run().shape(), ElementsAre(i == 1 ? j : i));
      } else {
        EXPECT_THAT(
            run, fails_with<InputError>(fmt::format("the sizes {} and {} do not broadcast", i, j)));
      }
    }
  }
}

TEST_F(Building, ChecksOnlyTheBroadcastsThatItCannotProve) {
  EXPECT_EQ(ops::broadcast_shapes(graph, {m, 1, n}, {4, n}), (Dims{m, 4, n}));
  EXPECT_THAT(graph.checks(), IsEmpty());
  EXPECT_EQ(ops::broadcast_shapes(graph, {m}, {5}), Dims{5});
  EXPECT_EQ(graph.checks().size(), 1);
  EXPECT_THAT([&] { ops::broadcast_shapes(graph, {2}, {3}); }, fails_with("2 and 3"));
}

TEST_F(Building, DoesNotGrowASizeThatIsBroadcastAgain) {
  const Values parts{vector(m), vector(n), vector(Dim::symbol("k"))};
  const Value once = parts[0] + parts[1] + parts[2];
  Value again = once;
  for (int i = 0; i < 30; ++i) again = again + (parts[i % 3] + parts[(i + 1) % 3]);
  EXPECT_EQ(again.shape(), once.shape());
}

TEST_F(Building, KnowsTheSizesThatAnExportComputes) {
  const Value shape = ops::sizes(graph, {m, n, 768}, {3});
  const Value joined = ops::concat({ops::take(shape, integers({-2, 0}), 0), integers({-1})}, 0);
  EXPECT_THAT(ops::known_dims(joined), Optional(Dims{n, m, -1}));
  const Value is_unset = ops::equal(joined, integers({-1}));
  EXPECT_THAT(ops::known_dims(ops::select(is_unset, integers({1}), joined)),
              Optional(Dims{n, m, 1}));
  EXPECT_THAT(ops::known_dims(ops::reduce(Op::Mul, shape, {0}) / 12), Optional(Dims{m * n * 64}));
}

TEST_F(Building, KnowsSizesAsTheInterpreterComputesThem) {
  graph.input("x", {F32, {m, n}});
  const Value a = ops::sizes(graph, {m - 2, m, -3}, {3});
  const Value b = ops::sizes(graph, {n + 1, 2, n + 1}, {3});
  for (const Op op : {Op::Sub, Op::Div, Op::Rem, Op::Min, Op::Equal, Op::Less, Op::LessEqual}) {
    graph.output(to_text(op), ops::cast(ops::apply(op, {a, b}), I64));
  }
  for (int64_t i = 0; i < 15; ++i) {
    const std::vector<Tensor> values = interpret(graph, {Tensor(F32, {i / 3, i % 3})});
    for (size_t k = 0; k < values.size(); ++k) {
      const auto& [name, value] = graph.outputs()[k];
      EXPECT_THAT(shape_at(ops::known_dims(value).value(), {{m, i / 3}, {n, i % 3}}),
                  testing::ElementsAreArray(values[k].values<int64_t>().data(), 3))
          << name;
    }
  }
}

TEST_F(Building, KnowsNothingOfData) {
  const Value data = graph.input("x", {I64, {2}});
  EXPECT_FALSE(ops::known_dims(data + integers({1})));
  EXPECT_FALSE(ops::known_value(data + integers({1})));
  EXPECT_FALSE(ops::known_dims(ops::iota(graph, n)));
  EXPECT_FALSE(ops::known_scalar(integers({1, 1})));
}

/// A lazy constant, beside the nodes that it stands for.
struct Twins {
  Constant lazy;
  Value eager;

  Twins transposed(const Ints& order) const {
    return {lazy.transposed(order), ops::transpose(eager, order)};
  }
  Twins reshaped(const Ints& shape) const {
    return {lazy.reshaped(shape), ops::reshape(eager, to_dims(shape))};
  }
  Twins sliced(const Ints& starts, const Ints& steps, const Ints& shape) const {
    return {lazy.sliced(starts, steps, shape),
            ops::slice(eager, to_dims(starts), to_dims(steps), to_dims(shape))};
  }
  Twins scaled() const {
    const Tensor factors = Random(1).tensor(F32, {lazy.shape().back()});
    return {lazy.scaled(factors), eager * ops::constant(eager.graph(), factors)};
  }
  Twins packed(int64_t groups, int64_t width) const {
    return {lazy.packed(groups, width),
            eager.graph().add(prim::pack, {eager}, attr::Pack{groups, width})};
  }
  Twins beside(const Twins& other) const {
    return {Constant::concatenated({lazy, other.lazy}, eager.rank() - 1),
            ops::concat({eager, other.eager}, -1)};
  }
  testing::AssertionResult match() const {
    return agree(lazy.load(), ops::known_value(eager).value());
  }
};

class LazyConstants : public Building {
 protected:
  /// It starts at an odd address, as a tensor in a mapped file may.
  Twins misaligned(DType type, const Ints& shape) {
    const Tensor values = Random().tensor(type, shape);
    const auto memory = std::make_shared<std::vector<std::byte>>(values.bytes() + 1);
    std::memcpy(memory->data() + 1, values.data(), values.bytes());
    return {Constant(Tensor(type, shape, memory->data() + 1, memory)),
            ops::constant(graph, values)};
  }
};

TEST_F(LazyConstants, TransposeAndReshapeEachSizeOfElement) {
  for (const DType type : {U8, I16, F32, I64}) {
    const Twins x = misaligned(type, {3, 1, 4, 5});
    EXPECT_TRUE(x.match());
    EXPECT_TRUE(x.transposed({1, 0, 2, 3}).reshaped({60}).match());
    EXPECT_TRUE(x.transposed({2, 1, 0, 3}).match());
    EXPECT_TRUE(x.transposed({3, 0, 1, 2}).reshaped({6, 10}).transposed({1, 0}).match());
  }
}

TEST_F(LazyConstants, ScaleBeforeAndAfterViews) {
  for (const Ints& shape : {Ints{3, 4, 5}, Ints{4, 1, 3}, Ints{2, 0, 3}}) {
    Ints order{0, 1, 2};
    do {
      const Twins x = misaligned(F32, shape).transposed(order).scaled();
      EXPECT_TRUE(x.scaled().match());
      EXPECT_TRUE(x.transposed(order).scaled().match());
      EXPECT_TRUE(x.reshaped({x.lazy.size()}).match());
      EXPECT_TRUE(x.sliced({0, 0, 0}, {1, 1, 1}, x.lazy.shape()).match());
    } while (std::ranges::next_permutation(order).found);
  }
}

TEST_F(LazyConstants, Slice) {
  EXPECT_TRUE(misaligned(F32, {5, 7}).scaled().sliced({1, 6}, {2, -2}, {2, 3}).match());
  for (const DType type : {U8, F32}) {
    const Twins x = misaligned(type, {5, 7});
    EXPECT_TRUE(x.sliced({1, 2}, {1, 1}, {3, 4}).match());
    EXPECT_TRUE(x.sliced({5, 0}, {1, 1}, {0, 7}).match());
    EXPECT_TRUE(x.transposed({1, 0}).sliced({6, 0}, {-2, 3}, {4, 2}).match());
    EXPECT_TRUE(x.sliced({0, 6}, {2, -1}, {3, 7}).transposed({1, 0}).match());
  }
}

TEST_F(LazyConstants, ChainWithoutDeepRecursion) {
  const Constant first = misaligned(I64, {2, 3}).lazy;
  Constant last = first;
  for (int i = 0; i < 200'000; ++i) last = last.sliced({1, 0}, {-1, 1}, {2, 3});
  EXPECT_TRUE(std::ranges::equal(last.load().values<int64_t>(), first.load().values<int64_t>()));
}

TEST_F(LazyConstants, Pack) {
  for (const int64_t columns : {0, 2, 16, 18}) {
    for (const int64_t groups : {1, 2}) {
      EXPECT_TRUE(misaligned(F32, {70, columns}).packed(groups, 8).match());
      const Twins filters = misaligned(F32, {columns, 5, 3, 2}).transposed({2, 3, 1, 0});
      EXPECT_TRUE(filters.scaled().scaled().packed(groups, 8).match());
    }
  }
}

TEST_F(LazyConstants, PackNibblesAcrossTheirParts) {
  for (const int64_t columns : {3, 4}) {
    const Twins part = misaligned(U8, {5, columns});
    const Constant joined = part.beside(misaligned(U8, {5, 2})).beside(part).lazy;
    const Constant bytes = pack_nibbles(joined);
    EXPECT_TRUE(agree(bytes.load(), pack_nibbles(Constant(joined.load())).load()));
    EXPECT_TRUE(agree(unpack_bits(bytes, 4).load(), unpack_bits(Constant(bytes.load()), 4).load()));
  }
}

TEST_F(LazyConstants, PackWhatIsJoinedOrReshapedFromItsParts) {
  const Twins right = misaligned(F32, {4, 3, 2}).transposed({2, 1, 0}).scaled().reshaped({6, 4});
  EXPECT_TRUE(right.packed(2, 8).match());
  for (const int64_t columns : {0, 6, 16}) {
    const Twins both = misaligned(F32, {6, columns}).beside(right);
    EXPECT_TRUE(both.packed(1, 8).match());
    EXPECT_TRUE(both.packed(2, 8).match());
    EXPECT_TRUE(both.scaled().packed(1, 8).match());
    EXPECT_TRUE(both.transposed({1, 0}).packed(1, 8).match());
    EXPECT_TRUE(both.reshaped({2, 3, columns + 4}).packed(1, 8).match());
    EXPECT_TRUE(both.reshaped({columns + 4, 6}).packed(1, 8).match());
  }
}

TEST_F(LazyConstants, DoNothingUntilTheyAreLoaded) {
  int fills = 0;
  const Constant source(F32, {4, 4}, [&](std::byte* to) {
    std::memset(to, 0, 16 * sizeof(float));
    ++fills;
  });
  const Constant packed = source.transposed({1, 0}).reshaped({2, 8}).packed(1, 4);
  EXPECT_EQ(fills, 0);
  packed.load();
  EXPECT_EQ(fills, 1);
}

}  // namespace
}  // namespace trivet::test
